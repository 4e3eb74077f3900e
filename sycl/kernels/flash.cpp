// Attention for prompts and pictures, with heads of up to `widest` values. Scores never leave the group.
//
// A group takes a block of queries through the cells a tile at a time, rescaling its sums as larger scores
// appear. Each team has queries of its own. Its lanes share out the cells for scoring, and then the columns.
#include "attention.hpp"

template <int widest> struct Flash {
  ATTENTION_ARGUMENTS
  const Float4 *queries;
  const Quad *keys;
  const uint32_t *values;
  const float *gated;
  float *out;
  int first_group;
  static constexpr int threads = 128, teams = threads / lanes;
  static constexpr int block = widest > 6 * lanes ? 16 : 32, mine = block / teams;
  static constexpr int tile = 4 * lanes, columns = widest / lanes;
  // Keys, then values, pass through one slab: some columns of all the tile's keys, or some of its values whole.
  static constexpr int slab_size = 1024, key_quads = slab_size / tile / 2;
  static constexpr int value_cells = widest > 128 ? 16 : widest > 64 ? 32 : 64;

  // Cells past `length` repeat the last one, because the cache may hold anything there.
  DEVICE void score(float (&scores)[mine][4], Float4 *slab, const int (&query_at)[mine], const Quad *key, int length) const {
    const int quads = size / 8;
    for (int first = 0; first < quads; first += key_quads) {
      const int count = least(key_quads, quads - first), cell = thread() % tile;
      sync_group();
      LOAD_AHEAD for (int i = thread() / tile; i < count; i += threads / tile) {
        const Float8 k = from_halves(key[least(cell, length - 1) * quads + first + i]);
        slab[2 * i * tile + cell] = k.low();
        slab[(2 * i + 1) * tile + cell] = k.high();
      }
      sync_group();
      LOAD_AHEAD for (int i = 0; i < 2 * count; i++) {
        Float4 q[mine];
        UNROLL for (int u = 0; u < mine; u++) q[u] = queries[query_at[u] + 2 * first + i];
        UNROLL for (int c = 0; c < 4; c++) {
          const Float4 k = slab[i * tile + c * lanes + lane()];
          UNROLL for (int j = 0; j < 4; j++) {
            UNROLL for (int u = 0; u < mine; u++) scores[u][c] += k[j] * q[u][j];
          }
        }
      }
    }
  }

  // The slab holds values as [four cells][column], so that a lane reads four cells of its column at once.
  DEVICE void mix(float (&sums)[mine][columns], Float4 *slab, const float *weights, const uint32_t *value, int length) const {
    constexpr int pairs = widest / 2;
    for (int first = 0; first < length; first += value_cells) {
      sync_group();
      LOAD_AHEAD for (int pass = 0; pass < value_cells / 4 * pairs / threads; pass++) {
        const int i = pass * threads + thread(), cell = first + i / pairs * 4, pair = least(i % pairs, size / 2 - 1);
        uint32_t v[4];
        UNROLL for (int j = 0; j < 4; j++) v[j] = value[least(cell + j, length - 1) * (size / 2) + pair];
        UNROLL for (int h = 0; h < 2; h++) {
          const auto at = [&](int j) INLINED { return from_half(v[j] >> 16 * h); };
          slab[2 * i + h] = Float4{at(0), at(1), at(2), at(3)};
        }
      }
      sync_group();
      LOAD_AHEAD for (int i = 0; i < value_cells / 4; i++) {
        float weight[mine][4];
        UNROLL for (int u = 0; u < mine; u++) {
          UNROLL for (int j = 0; j < 4; j++) weight[u][j] = weights[u * tile + first + 4 * i + j];
        }
        UNROLL for (int c = 0; c < columns; c++) {
          const Float4 v = slab[i * widest + c * lanes + lane()];
          UNROLL for (int j = 0; j < 4; j++) {
            UNROLL for (int u = 0; u < mine; u++) sums[u][c] += weight[u][j] * v[j];
          }
        }
      }
    }
  }

  BODY {
    GROUP_ARRAY(Float4, slab, slab_size);
    GROUP_ARRAY(float, all_weights, block * tile);
    float *weights = all_weights + team() * mine * tile;
    // The last blocks see the most cells, so they start first.
    const int listed = rows * ratio, at = first_group + group(), kv_head = at % kv_heads;
    const int first_query = (pieces(listed, block) - 1 - at / kv_heads) * block, my_first = first_query + team() * mine;
    const int seen = cells_seen(*this, least(first_query + block, listed) - 1);

    int query_at[mine], visible[mine];
    float tops[mine], totals[mine] = {}, sums[mine][columns] = {};
    UNROLL for (int u = 0; u < mine; u++) {
      const int query = least(my_first + u, listed - 1);
      query_at[u] = (kv_head * listed + query) * (size / 4);
      visible[u] = cells_seen(*this, query);
      tops[u] = unseen;
    }
    for (int first = 0; first < seen; first += tile) {
      const int in_cache = (kv_head * cells + first) * (size / 8), length = least(tile, seen - first);
      float scores[mine][4] = {};
      score(scores, slab, query_at, keys + in_cache, length);
      UNROLL for (int u = 0; u < mine; u++) {
        float top = tops[u];
        UNROLL for (int c = 0; c < 4; c++) {
          if (first + c * lanes + lane() >= visible[u]) scores[u][c] = 2 * unseen;
          top = larger(top, scores[u][c]);
        }
        top = team_max(top);
        const float shrink = two_to(tops[u] - top);
        float total = 0;
        UNROLL for (int c = 0; c < 4; c++) total += weights[u * tile + c * lanes + lane()] = two_to(scores[u][c] - top);
        UNROLL for (int c = 0; c < columns; c++) sums[u][c] *= shrink;
        totals[u] = totals[u] * shrink + team_sum(total);
        tops[u] = top;
      }
      mix(sums, slab, weights, values + 4 * in_cache, length);
    }
    UNROLL for (int u = 0; u < mine; u++) {
      const float scale = inverse(totals[u]);
      const int head = head_of(*this, kv_head, my_first + u);
      UNROLL for (int c = 0; c < columns; c++) {
        const int i = c * lanes + lane();
        if (my_first + u < listed && i < size) store_result(*this, head, i, sums[u][c] * scale);
      }
    }
  }
};
EXPORT(flash_64, Flash<64>, 168)
EXPORT(flash_96, Flash<96>, 168)
EXPORT(flash_128, Flash<128>, 168)
EXPORT(flash_256, Flash<256>, 168)
