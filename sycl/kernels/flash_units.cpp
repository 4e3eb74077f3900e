// Targets: sm_80
// Attention for prompts and pictures on tensor cores, with heads of up to `widest` values.
//
// Keys and values pass through group memory as float16, a tile of 64 cells at a time, and each team fetches 16 of
// them. Teams have queries of their own and go through the whole tile. With an indexer only one row's queries
// share their cells, so teams keep to the cells that they fetched, and their results are merged at the end.
#include "attention.hpp"
#include "halved.hpp"
#include "matrix.hpp"

template <int widest, int blocks, bool sparse> struct FlashOnUnits {
  ATTENTION_ARGUMENTS
  const Float4 *queries;
  CACHE_ARGUMENTS
  const float *gated;
  float *out;
  HAND_OVER_ARGUMENTS
  int first_group;
  // A team has `blocks` blocks of 16 queries. The odd pitch spreads rows over the banks.
  static constexpr int threads = 128, teams = threads / lanes, team_queries = 16 * blocks, all_queries = sparse ? team_queries : teams * team_queries;
  static constexpr int tile = 16 * teams, team_cells = sparse ? 16 : tile, quads = widest / 8, pitch = quads + 1;
  // A tile of narrow heads is done before the next could arrive, but there is room to fetch that a whole step ahead.
  static constexpr bool far_ahead = widest < 128;
  static constexpr int side_size = 2 * tile * pitch, own_quads = (1 + far_ahead) * side_size + all_queries * pitch, result_pitch = widest / 4 + 1;
  static_assert(sizeof(Quad) * own_quads <= 99 << 10, "the most that GeForce cards give a group");
  static_assert(teams * team_queries * result_pitch <= own_quads);

  // Brings a team's cells of keys or of values to group memory. Quads past the end of a head repeat its last.
  struct Fetch {
    static constexpr int passes = 16 * quads / lanes;
    Duo bytes[passes];
    uint16_t scales[passes];

    static DEVICE int place(int pass) {
      const int i = pass * lanes + lane();
      return (16 * team() + i / quads) * pitch + i % quads;
    }
    // Lane l has where cell l % 16 is in the cache.
    DEVICE void start(Quad *to, const Quad *plane, const uint16_t *plane_scales, int size, int in_cache) {
      const auto each = [&](auto use) INLINED {
        UNROLL for (int pass = 0; pass < passes; pass++) {
          const int i = pass * lanes + lane();
          use(pass, from_lane(in_cache, i / quads), least(i % quads, size / 8 - 1));
        }
      };
      if (plane_scales) {
        each([&](int pass, int cell, int quad) INLINED {
          bytes[pass] = reinterpret_cast<const Duo *>(plane)[cell * (size >> 3) + quad];
          scales[pass] = plane_scales[cell * pieces(size, 32) + (quad >> 2)];
        });
      } else {
        each([&](int pass, int cell, int quad) INLINED { start_copy(to + place(pass), plane + cell * (size >> 3) + quad); });
      }
    }
    DEVICE void finish(Quad *to, bool scaled) const {
      if (scaled) {
        UNROLL for (int pass = 0; pass < passes; pass++) {
          const auto pair = [&](int i) INLINED { return scaled_pair(bytes[pass][i / 2], i % 2, scales[pass] * 0x10001u, 0); };
          to[place(pass)] = Quad{pair(0), pair(1), pair(2), pair(3)};
        }
      }
    }
  };
  static DEVICE void await_tile() {
    await_copies();
    sparse ? sync_team() : sync_group();
  }

  // In both, a lane has two neighbouring columns of each eight, for queries lane/4 and lane/4 + 8 of each block.
  using Scores = float[blocks][team_cells / 8][4];
  // The last block of results is the weights' totals, as they are after rounding.
  using Results = float[blocks][quads + 1][4];

  static DEVICE void score(Scores &scores, const Quad *q, const Quad *k) {
    UNROLL for (int i = 0; i < quads; i += 2) {
      Quad a[blocks];
      UNROLL for (int m = 0; m < blocks; m++) a[m] = load_blocks<false>(q + (16 * m + lane() % 16) * pitch + i + lane() / 16);
      UNROLL for (int c = 0; c < team_cells / 8; c += 2) {
        const Quad b = load_blocks<false>(k + (8 * c + lane() / 16 * 8 + lane() % 8) * pitch + i + lane() / 8 % 2);
        UNROLL for (int m = 0; m < blocks; m++) {
          multiply_blocks(scores[m][c], a[m], b[0], b[1]);
          multiply_blocks(scores[m][c + 1], a[m], b[2], b[3]);
        }
      }
    }
  }

  static DEVICE void mix(Results &sums, const Quad (&weights)[blocks][team_cells / 16], const Quad *v) {
    constexpr uint32_t ones = 0x3c003c00;
    UNROLL for (int c = 0; c < team_cells / 16; c++) {
      UNROLL for (int m = 0; m < blocks; m++) multiply_blocks(sums[m][quads], weights[m][c], ones, ones);
      UNROLL for (int i = 0; i < quads; i += 2) {
        const Quad b = load_blocks<true>(v + (16 * c + lane() % 16) * pitch + i + lane() / 16);
        UNROLL for (int m = 0; m < blocks; m++) {
          multiply_blocks(sums[m][i], weights[m][c], b[0], b[1]);
          multiply_blocks(sums[m][i + 1], weights[m][c], b[2], b[3]);
        }
      }
    }
  }

  // Turns scores into weights. Results shrink only when some score is far above its query's top so far.
  static DEVICE void weigh(Scores &scores, Results &sums, float (&tops)[2 * blocks]) {
    constexpr float leeway = 6;
    const auto score = [&](int u, int i) INLINED -> float & { return scores[u / 2][i / 2][u % 2 * 2 + i % 2]; };
    float mine[2 * blocks];
    bool above = false;
    UNROLL for (int u = 0; u < 2 * blocks; u++) {
      mine[u] = tops[u];
      UNROLL for (int i = 0; i < team_cells / 4; i++) mine[u] = larger(mine[u], score(u, i));
      above |= mine[u] > tops[u] + leeway;
    }
    if (team_any(above)) {
      UNROLL for (int u = 0; u < 2 * blocks; u++) {
        UNROLL for (int mask = 1; mask < 4; mask *= 2) mine[u] = larger(mine[u], lane_xor(mine[u], mask));
        const float shrink = two_to(tops[u] - mine[u]);
        UNROLL for (int i = 0; i < 2 * (quads + 1); i++) sums[u / 2][i / 2][u % 2 * 2 + i % 2] *= shrink;
        tops[u] = mine[u];
      }
    }
    UNROLL for (int u = 0; u < 2 * blocks; u++) {
      UNROLL for (int i = 0; i < team_cells / 4; i++) score(u, i) = two_to(score(u, i) - tops[u]);
    }
  }

  // Each team has left a row for each of its queries, which ends with its top and its total.
  DEVICE void store(const Float4 *results, int kv_head, QueryBlock taken) const {
    constexpr int parts = sparse ? teams : 1, columns = widest / 4, at_once = 4;
    const Span span(4, size, out, gated);
    NO_UNROLL for (int first = member(); first < taken.count * columns; first += at_once * threads) {
      Float4 gates[at_once];
      UNROLL for (int u = 0; u < at_once; u++) {
        const int at = first + u * threads, head = head_of(*this, kv_head, taken.query(at / columns));
        gates[u] = gated ? span.load(gated + (2 * head + 1) * size + least(at % columns * 4, size - 4)) : Float4{};
      }
      UNROLL for (int u = 0; u < at_once; u++) {
        const int at = first + u * threads, query = at / columns, column = at % columns;
        if (query >= taken.count || 4 * column >= size) continue;
        const auto part = [&](int t, int i) INLINED { return results[(t * team_queries + query) * result_pitch + i]; };
        float top = unseen, total = 0;
        Float4 sum = {};
        UNROLL for (int t = 0; t < parts; t++) top = larger(top, part(t, columns)[0]);
        UNROLL for (int t = 0; t < parts; t++) {
          const Float4 last = part(t, columns), v = part(t, column);
          const float share = sparse ? two_to(last[0] - top) : 1;
          total += share * last[1];
          sum = four([&](int j) INLINED { return sum[j] + share * v[j]; });
        }
        const int i = head_of(*this, kv_head, taken.first + query) * size + 4 * column;
        sum = four([&](int j) INLINED { return sum[j] * inverse(total) * (gated ? sigmoid(gates[u][j]) : 1); });
        next_halves ? hand_over(*this, i, sum) : span.store(out + i, sum);
      }
    }
  }

  BODY {
    OWN_QUADS(own);
    Quad *q = own + (1 + far_ahead) * side_size;
    // The last blocks see the most cells, so they start first.
    const int at = first_group + group(), number = at / unsigned(kv_heads), kv_head = at - number * kv_heads;
    const QueryBlock taken(*this, all_queries, QueryBlock::per_kv_head(*this, all_queries) - 1 - number);
    const int my_query = sparse ? 0 : team() * team_queries, my_cell = sparse ? 16 * team() : 0;
    const int seen = cells_seen(*this, taken.query(all_queries)), all_see = cells_seen(*this, taken.query(my_query));
    const Stretch stretch(*this, kv_head, taken, 0, seen);
    int in_cache = stretch[16 * team() + lane() % 16];
    Fetch fetches[1 + far_ahead], &key_fetch = fetches[0], &value_fetch = fetches[far_ahead];
    const auto start_keys = [&](int side) INLINED { key_fetch.start(own + side, keys, key_scales, size, in_cache); };
    const auto start_values = [&](int side) INLINED { value_fetch.start(own + side + tile * pitch, values, value_scales, size, in_cache); };
    start_keys(0);
    if (far_ahead) start_values(0);
    static_assert(all_queries * quads % threads == 0);
    UNROLL for (int pass = 0; pass < all_queries * quads / threads; pass++) {
      const int i = pass * threads + member();
      const Float4 *from = queries + (kv_head * rows * ratio + taken.query(i / quads)) * (size / 4) + least(i % quads * 2, size / 4 - 2);
      const Quad h = halves_of(join(from[0], from[1]));
      const uint32_t kept = i % quads < size / 8 ? ~0u : 0;
      q[i / quads * pitch + i % quads] = Quad{h[0] & kept, h[1] & kept, h[2] & kept, h[3] & kept};
    }
    sync_group();

    Results sums = {};
    float tops[2 * blocks];
    UNROLL for (int u = 0; u < 2 * blocks; u++) tops[u] = unseen;
    NO_UNROLL for (int first = 0; first < seen; first += tile) {
      const int side = far_ahead && first & tile ? side_size : 0;
      Quad *k = own + side, *v = k + tile * pitch;
      key_fetch.finish(k, key_scales);
      if (far_ahead) value_fetch.finish(v, value_scales);
      await_tile();
      if (!far_ahead) start_values(0);
      in_cache = stretch[first + tile + 16 * team() + lane() % 16];
      if (far_ahead && first + tile < seen) {
        start_keys(side_size - side);
        start_values(side_size - side);
      }
      Scores scores = {};
      score(scores, q + my_query * pitch, k + my_cell * pitch);
      if (first + tile > all_see) {
        UNROLL for (int u = 0; u < 2 * blocks; u++) {
          const int left = cells_seen(*this, taken.query(my_query + 8 * u + lane() / 4)) - first - my_cell - lane() % 4 * 2;
          UNROLL for (int i = 0; i < team_cells / 4; i++) {
            if (i / 2 * 8 + i % 2 >= left) scores[u / 2][i / 2][u % 2 * 2 + i % 2] = 2 * unseen;
          }
        }
      }
      weigh(scores, sums, tops);
      Quad weights[blocks][team_cells / 16];
      UNROLL for (int m = 0; m < blocks; m++) {
        UNROLL for (int c = 0; c < team_cells / 16; c++) {
          const float(&a)[4] = scores[m][2 * c], (&b)[4] = scores[m][2 * c + 1];
          weights[m][c] = Quad{half_pair(a[0], a[1]), half_pair(a[2], a[3]), half_pair(b[0], b[1]), half_pair(b[2], b[3])};
        }
      }
      if (!far_ahead) {
        value_fetch.finish(v, value_scales);
        await_tile();
        if (first + tile < seen) start_keys(0);
      }
      mix(sums, weights, v + my_cell * pitch);
    }
    sync_group();
    UNROLL for (int u = 0; u < 2 * blocks; u++) {
      Float2 *row = reinterpret_cast<Float2 *>(own + (team() * team_queries + 8 * u + lane() / 4) * result_pitch);
      UNROLL for (int i = 0; i < quads; i++) row[4 * i + lane() % 4] = Float2{sums[u / 2][i][u % 2 * 2], sums[u / 2][i][u % 2 * 2 + 1]};
      if (lane() % 4 == 0) row[widest / 2] = Float2{tops[u], sums[u / 2][quads][u % 2 * 2]};
    }
    sync_group();
    store(reinterpret_cast<const Float4 *>(own), kv_head, taken);
  }
};
using Flash64 = FlashOnUnits<64, 2, false>;
using Flash80 = FlashOnUnits<80, 1, false>;
using Flash128 = FlashOnUnits<128, 1, false>;
using Flash256 = FlashOnUnits<256, 1, false>;
using FlashSparse = FlashOnUnits<256, 1, true>;
EXPORT_MATRIX(flash_64, Flash64, 255)
EXPORT_MATRIX(flash_80, Flash80, 168)
EXPORT_MATRIX(flash_128, Flash128, 168)
EXPORT_MATRIX(flash_256, Flash256, 255)
EXPORT_MATRIX(flash_sparse, FlashSparse, 255)
