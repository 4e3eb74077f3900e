// Targets: sm_90a sm_80 xmx8 xmx16
// Products of many tokens on matrix units. A group takes 128 rows of weights and a tile of the tokens that `halve` wrote.
// The results meet in group memory, where the last step can combine rows that different teams computed.
#include "halved.hpp"
#include "matrix_staged.hpp"
#include "tile.hpp"

enum Ending {
  each_alone,
  gate_times_up,  // two parts: product 0 is the gate, and `second_weights` are up's
  mix_streams,    // a part for each stream, whose sigmoids weigh the normalised streams
};

// A `staged` one is for products of 16-bit weights that stand alone.
template <int tile, bool staged = false> struct MatrixProduct {
  PRODUCT_ARGUMENTS
  const Quad *halves;
  const float *factors;  // undo each row's scaling; null for rows that were handed over
  // A precise row is followed by what its rounding left over, and float weights then meet both.
  int precise;
  int side_by_side;  // with a fixed order, the tokens are laid out for floats alone
  // As in TILE_ARGUMENTS, if there are batches. The offsets then stand for the weights, which are null.
  const Batch *batches;
  const int *order;
  int offset, choices_per_input, stride;
  // The tile's rows are 2^part_bits parts, each with weights for the same columns of the result.
  int ending, part_bits;
  uint8_t *second_weights;
  int second_offset;
  const float *streams, *norms, *gain;
  float *stream_weights;
  int stream_count;
  HAND_OVER_ARGUMENTS
  // Too few tiles share out the columns among `splits` groups. They leave `partial` sums, as [split][token][block of rows],
  // for `halve_short` or for a second launch that is `adding_up`.
  Float4 *partial;
  int splits, adding_up;
  int first_group;

  static constexpr int rows = 128, row_quads = rows / 4, threads = rows / lane_rows * sharers;
  static constexpr int book_quads = loads_run_ahead ? most_book_words / 4 : 0, stage_size = tile * stage_quads;
  static constexpr int list_at = staged ? StagedSums<tile>::depth * StagedSums<tile>::step_size : 2 * stage_size + book_quads, own_quads = list_at + tile;
  static constexpr bool starts_early = true;
  // Adding up, a group takes a slice of a tile's tokens.
  static constexpr int slice = 16;

  // What a group keeps of each of its tokens.
  struct List {
    int inputs[tile], outputs[tile];
    float factors[tile], gates[tile];
  };

  // Which rows and tokens a tile has. A band of tokens goes through all the rows before the next, to stay in the cache.
  struct Place {
    Product product;
    uint8_t *second;
    int first_row, first_token, tokens;
    int first_partial, partial_pitch;
  };
  DEVICE Place find(int at) const {
    const int part_rows = rows >> part_bits;
    const int blocks = pieces(rows0, part_rows) + pieces(rows1, rows) + pieces(rows2, rows) + pieces(rows3, rows) + pieces(rows4, rows);
    const int band = batches ? 1 : 16, first = at / unsigned(band * blocks) * band, within = at - first * blocks;
    const int across = batches ? 1 : least(band, pieces(tokens, tile) - first);
    int block = within / unsigned(across);
    const int first_token = (first + within - block * across) * tile, first_partial = block * row_quads;
    const Batch batch = batches ? batches[first] : Batch{0, first_token, least(tile, tokens - first_token)};
    Product product = find_product(*this, part_rows, block);
    product.weights = at_address(uint64_t(product.weights) + batch.place + offset);
    return {product, at_address(uint64_t(second_weights) + batch.place + second_offset), block * part_rows, batch.first, batch.count,
            first_partial, blocks * row_quads};
  }

  // A lane's rows of weights.
  struct Mine {
    uint8_t *matrix;
    int type, runs, first, last;
    const uint32_t *book;
    bool side_by_side;

    template <class Type> DEVICE Row row(int length, int r) const { return row_of<Type>(matrix, length, least(first + r, last), book); }
    // Which of a stage's quads meets quad j of the weights. Sharers had best read floats side by side.
    DEVICE int quad(int turn, int j) const {
      const int sharer = lane() % sharers;
      return side_by_side ? sharers * j + sharer : 4 * (turn + sharer) + j;
    }
    // Past the end of the row the tokens are zeros, so any weights will do.
    DEVICE void unpack(Halves (&w)[lane_rows], Quad (&kept)[lane_rows], int stage, int turn, bool rest) const {
      if (FloatTypes::has(type)) {
        FloatTypes::pick(type, [&](auto t) INLINED {
          using Type = decltype(t);
          const int length = pinned(runs);
          UNROLL for (int r = 0; r < lane_rows; r++) {
            UNROLL for (int j = 0; j < 4; j++) {
              const int first = stage * stage_quads + quad(turn, 0), further = j * (fixed_order ? (side_by_side ? sharers : 1) : sharers);
              w[r].at[j] = eight_halves<Type>(row<Type>(length, r), first, further, rest);
            }
          }
        });
        return;
      }
      Run bytes[lane_rows];
      const int run = least(stage * stage_runs + turn + lane() % sharers, runs - 1);
      QuantisedTypes::pick(type, [&](auto t) INLINED {
        using Type = decltype(t);
        // Otherwise the compiler works out every type's addresses ahead of the loop, and spills them.
        const int length = pinned(runs);
        UNROLL for (int r = 0; r < lane_rows; r++) bytes[r] = read_next_run<Type>(row<Type>(length, r), run, turn, kept[r]);
      });
      UNROLL for (int r = 0; r < lane_rows; r++) w[r] = halves_of(bytes[r], TwoScaleTypes::has(type));
    }
  };

  static DEVICE int my_row() { return unsigned(member()) / sharers * lane_rows; }
  static DEVICE int result_at(int token, int quad) { return token * row_quads + (quad ^ (sharers > 1 ? token & 6 : 0)); }

  // Eight lanes copy a few tokens together.
  DEVICE void start_stage(Quad *stage, const List &list, int count, int first_quad) const {
    constexpr int each = tile / (threads / 8);
    const int first = (member() >> 3) * each, quad = member() & 7;
    if (first >= count) return;
    const Quad *from[each];
    UNROLL for (int u = 0; u < each; u++) from[u] = halves + unsigned(list.inputs[first + u] + first_quad + quad);
    UNROLL for (int u = 0; u < 2 * each; u++) start_copy(stage + Sums<tile>::staged_at(first + u / 2, quad + u % 2 * 8), from[u / 2] + u % 2 * 8);
  }

  // No other group has read an expert's rows, so they would come from memory piece by piece.
  DEVICE void fetch_tile(const Place &p) const {
    const int bytes = least(rows >> part_bits, p.product.rows - p.first_row) * stride;
    NO_UNROLL for (int at = 128 * member(); at < bytes; at += 128 * threads) {
      fetch_early(p.product.weights + p.first_row * stride + at);
      if (part_bits) fetch_early(p.second + p.first_row * stride + at);
    }
  }

  DEVICE void fill(List &list, const Place &p) const {
    const int me = member();
    if (me >= tile) return;
    const int token = p.first_token + least(me, p.tokens - 1), output = batches ? order[token] : token, input = output / unsigned(choices_per_input);
    list.inputs[me] = input * pieces(runs, stage_runs) * stage_quads << precise;
    list.outputs[me] = output;
    list.factors[me] = factors ? factors[input] : handed_over_factor;
    list.gates[me] = p.product.gate ? sigmoid(p.product.gate[output]) : 1;
  }

  DEVICE Float4 *partial_of(const Place &p, int split) const { return partial + (split * tokens + p.first_token) * p.partial_pitch + p.first_partial; }

  // Leaves the results of group `at` in `partial`, or else in `own`.
  template <class Results> DEVICE void leave(const Results &sums, int at, Quad *own) const {
    using Some = Vector<float, lane_rows>;
    if (partial) {
      const Place p = find_mine(pinned(at));
      Some *mine = reinterpret_cast<Some *>(partial_of(p, at % unsigned(splits))) + my_row() / lane_rows;
      sums.each([&](int token, Some v) INLINED {
        if (token < p.tokens) mine[token * (p.partial_pitch * 4 / lane_rows)] = v;
      });
    } else {
      sync_group();
      sums.each([&](int token, Some v) INLINED { reinterpret_cast<Some *>(own + result_at(token, my_row() / 4))[my_row() % 4 / lane_rows] = v; });
    }
  }

  DEVICE void accumulate(const Place &p, int at, Quad *own, const List &list) const {
    const int split = at % unsigned(splits);
    const int type = p.product.type(), part_rows = rows >> part_bits, part = my_row() >> (7 - part_bits);
    const int before = ending == mix_streams ? least(part, stream_count - 1) * p.product.rows : 0;
    uint32_t *book = reinterpret_cast<uint32_t *>(own + 2 * stage_size);
    const Mine mine = {ending == gate_times_up && part ? p.second : p.product.weights, type, runs,
                       before + p.first_row + (my_row() & (part_rows - 1)), before + p.product.rows - 1, book_quads ? book : book_of(books, type),
                       fixed_order ? side_by_side != 0 : sharers > 1 && FloatTypes::has(type)};
    const bool busy = part_bits || p.first_row + uniform_team() / (together / lanes) * (together / sharers * lane_rows) < p.product.rows;
    const int stages = pieces(runs, stage_runs), first = stages * split / splits, end = stages * (split + 1) / splits;
    const int passes = !precise || !FloatTypes::has(type) ? 1 : type == F32::id ? 3 : 2;
    if (book_quads) stage_book<threads>(book, books, type);
    sync_group();
    start_stage(own, list, p.tokens, first * stage_quads);

    Sums<tile> sums;
    Halves w[lane_rows];
    // The passes are rounded weights times rounded tokens, times the tokens' rest, and the weights' rest times rounded tokens.
    NO_UNROLL for (int stage = first, pass = 0, side = 0; stage < end; side ^= stage_size) {
      const int next_pass = pass + 1 < passes ? pass + 1 : 0, next = stage + !next_pass;
      Quad kept[lane_rows] = {};
      if (sharers == stage_runs && busy && pass != 1) mine.unpack(w, kept, stage, 0, pass);
      sums.await_stage();
      sync_group();
      if (next < end) start_stage(own + (side ^ stage_size), list, p.tokens, (next + (next_pass == 1 ? stages : 0)) * stage_quads);
      NO_UNROLL for (int turn = 0; turn < stage_runs && busy; turn += sharers) {
        if (sharers < stage_runs) mine.unpack(w, kept, stage, turn, pass == 2);
        sums.add(w, own + side, p.tokens, [&](int j) INLINED { return mine.quad(turn, j); });
      }
      stage = next;
      pass = next_pass;
    }
    leave(sums, at, own);
  }

  DEVICE void accumulate_staged(const Place &p, int at, Quad *own, List &list) const {
    const int split = at % unsigned(splits), steps = pieces(runs, 2) << precise, pitch = pieces(runs, stage_runs) * stage_quads << precise;
    const Lines weights = {reinterpret_cast<const Quad *>(p.product.weights) + p.first_row * 4 * runs, 4 * runs, p.product.rows - p.first_row};
    StagedSums<tile> sums;
    sums.add(own, weights, p.product.type() == BF16::id, Lines{halves + p.first_token * pitch, pitch, p.tokens}, precise,
             steps * split / splits, steps * (split + 1) / splits, [&]() INLINED { fill(list, p); });
    leave(sums, at, own);
  }

  DEVICE bool ends(Ending kind) const { return !staged && ending == kind; }
  DEVICE int handed_over_at(const Place &p, int token, int quad) const {
    return (p.first_token + token) * pieces(rows0, stage_values) * stage_values + p.first_row + 4 * quad;
  }

  // A thread takes the same four columns of several tokens. It reads all that they need before it writes any.
  template <int at_once> DEVICE void finish(const Place &p, const Float4 *results, const List &list, int quad, Span span) const {
    const Product &product = p.product;
    const int quads = row_quads >> part_bits, step = threads >> (5 - part_bits), row = p.first_row + 4 * quad;
    const int activation = product.mode >> 8 & 255, combine = product.mode >> 16;
    const Float4 bias = product.bias ? span.load(product.bias + row) : Float4{};
    NO_UNROLL for (int first = member() >> (5 - part_bits); first < p.tokens; first += at_once * step) {
      const auto token = [&](int u) INLINED { return least(first + u * step, p.tokens - 1); };
      const auto out = [&](int u) INLINED { return product.out + list.outputs[token(u)] * product.out_width + row; };
      const auto result = [&](int u, int part) INLINED {
        const Float4 sums = results[result_at(token(u), part * quads + quad)];
        return four([&](int j) INLINED { return sums[j] * list.factors[token(u)] + bias[j]; });
      };
      Float4 v[at_once] = {}, other[at_once] = {};
      if (ends(mix_streams)) {
        LOAD_NEXT for (int s = 0; s < stream_count; s++) {
          const Float4 gains = span.load(gain + s * product.rows + row);
          UNROLL for (int u = 0; u < at_once; u++) {
            const int stream = (p.first_token + token(u)) * stream_count + s;
            const Float4 x = span.load(streams + stream * product.rows + row), gates = result(u, s);
            v[u] = four([&](int j) INLINED { return v[u][j] + sigmoid(gates[j]) * (x[j] * gains[j] * norms[stream]); });
          }
        }
      } else {
        if (ends(gate_times_up)) {
          UNROLL for (int u = 0; u < at_once; u++) other[u] = result(u, 1);
        } else if (combine != replace) {
          UNROLL for (int u = 0; u < at_once; u++) other[u] = span.load(out(u));
        }
        UNROLL for (int u = 0; u < at_once; u++) v[u] = result(u, 0);
        const auto activate_all = [&](int kind) INLINED {
          UNROLL for (int u = 0; u < at_once; u++) v[u] = four([&](int j) INLINED { return activate(kind, v[u][j]); });
        };
        if (activation == gelu_erf) activate_all(gelu_erf);
        if (activation == gelu_tanh || activation == swish) activate_all(activation == swish ? swish : gelu_tanh);
      }
      const bool times = ends(gate_times_up) || combine == multiply;
      UNROLL for (int u = 0; u < at_once; u++) {
        const float gate = list.gates[token(u)];
        v[u] = four([&](int j) INLINED { return v[u][j] * (times ? other[u][j] : gate) + (times ? 0 : other[u][j]); });
        if (first + u * step >= p.tokens) continue;
        next_halves ? hand_over(*this, handed_over_at(p, token(u), quad), v[u]) : span.store(out(u), v[u]);
      }
    }
  }

  DEVICE void finish(const Place &p, const Float4 *results, const List &list) const {
    const int quad = member() & ((row_quads >> part_bits) - 1), left = p.product.rows - p.first_row - 4 * quad;
    const Span span(left, p.product.out_width, p.product.out, p.product.bias, streams, gain);
    if (loads_run_ahead && span.whole) {
      finish<loads_run_ahead ? tile * lane_rows / 64 : 1>(p, results, list, quad, Span(4, 0));
    } else if (left > 0) {
      finish<1>(p, results, list, quad, span);
    } else if (next_halves) {
      NO_UNROLL for (int token = member() / row_quads; token < p.tokens; token += threads / row_quads) hand_over(*this, handed_over_at(p, token, quad), Float4{});
    }
    NO_UNROLL for (int i = member(); stream_weights && p.first_row == 0 && i < p.tokens * stream_count; i += threads) {
      float &weight = stream_weights[p.first_token * stream_count + i];
      weight = 2 * sigmoid(weight);
    }
  }

  // Group `at` of the second launch takes a slice of a tile.
  DEVICE Place find_mine(int at) const {
    const int first = adding_up ? at % (tile / slice) * slice : 0;
    Place p = find(at / unsigned(adding_up ? tile / slice : splits));
    p.first_token += first;
    p.tokens = least(p.tokens - first, adding_up ? slice : tile);
    return p;
  }

  DEVICE void add_up(const Place &p, Float4 *results) const {
    constexpr int step = threads / row_quads, each = slice / step;
    const int first = member() / row_quads, quad = member() % row_quads;
    Float4 sums[each] = {};
    LOAD_AHEAD for (int s = 0; s < splits; s++) {
      UNROLL for (int u = 0; u < each; u++) {
        const Float4 part = partial_of(p, s)[least(first + u * step, p.tokens - 1) * p.partial_pitch + quad];
        sums[u] = four([&](int j) INLINED { return sums[u][j] + part[j]; });
      }
    }
    UNROLL for (int u = 0; u < each; u++) results[result_at(first + u * step, quad)] = sums[u];
  }

  BODY {
    OWN_QUADS(own);
    Float4 *results = reinterpret_cast<Float4 *>(own);
    List &list = *reinterpret_cast<List *>(own + list_at);
    const int at = first_group + group();
    if (!staged && batches) await_earlier();
    const Place p = find_mine(at);
    if (staged || !batches) await_earlier();
    if (p.tokens > 0) {  // the same for the whole group
      if (loads_run_ahead && batches) fetch_tile(p);
      if (!staged || adding_up) fill(list, p);
      if (adding_up) {
        add_up(p, results);
      } else if constexpr (staged) {
        accumulate_staged(p, at, own, list);
      } else {
        accumulate(p, at, own, list);
      }
      if (!partial || adding_up) {
        sync_group();
        // Finding the place again is cheaper than keeping it in registers.
        finish(find_mine(pinned(at)), results, list);
      }
    }
  }
};

#if defined(TARGET_sm_90a)
using Staged128 = MatrixProduct<128, true>;
using Staged160 = MatrixProduct<160, true>;
EXPORT_MATRIX(matrix_128, MatrixProduct<128>, 128)
EXPORT_MATRIX(matrix_staged_128, Staged128, 128)
EXPORT_MATRIX(matrix_staged_160, Staged160, 128)
#elif defined(TARGET_sm_80)
EXPORT_MATRIX(matrix_64, MatrixProduct<64>, 168)
EXPORT_MATRIX(matrix_128, MatrixProduct<128>, 255)
#else
// That keeps a group within 32 KiB.
EXPORT_MATRIX(matrix_48, MatrixProduct<48>, 0)
#endif
