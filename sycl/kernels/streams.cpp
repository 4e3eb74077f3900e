// Hyper-connections. A window takes two launches, `streams_down` and `streams_up`, with the addition before them.
#include "rounding.hpp"
#include "streams.hpp"
#include "window.hpp"

// Down has few rows, so each stream is cut into chunks of columns. A stream's norm only scales its products,
// so it can wait until `streams_up` adds the chunks up.
constexpr int chunk_values = 512, chunk_teams = chunk_values / 4 / lanes, most_rank = 512, most_streams = 8;

// A lane's few pieces of two rows. Where there are registers for it, 16-bit weights are loaded before their inputs
// have been made, so that nothing waits for them.
template <int span, int most_pieces> struct Held {
  Pair pair;
  bool loaded;
  Quad quads[loads_run_ahead ? most_pieces : 1][2];

  DEVICE Held(const Pair &pair, int runs)
      : pair(pair), loaded(loads_run_ahead && (pair.type == F16::id || pair.type == BF16::id) && 4 * runs <= most_pieces * span) {
    if constexpr (loads_run_ahead) {
      UNROLL for (int j = 0; j < most_pieces; j++) {
        const int i = 4 * pair.first_run + least(j * span + lane() % span, 4 * runs - 1);
        UNROLL for (int r = 0; r < 2; r++) {
          if (loaded) quads[j][r] = row_of<F16>(pair.matrices[r], pair.runs, pair.rows[r]).template plane<Quad>(0)[i];
        }
      }
    }
  }

  template <int width> DEVICE Window<width> times(const Inputs &x, int tokens) {
    Window<width> window{span};
    const Consecutive all = {0, tokens};
    if (!loaded) {
      window.template add_quantised<TypeList<Q8_0>, false, 2>(pair, x, all);
      window.template add_floats<2>(pair, x, all);
    } else if constexpr (loads_run_ahead) {
      TypeList<F16, BF16>::pick(pair.type, [&](auto t) INLINED {
        UNROLL for (int j = 0; j < most_pieces; j++) {
          const int i = j * span + lane() % span;
          Float8 w[2];
          UNROLL for (int r = 0; r < 2; r++) w[r] = decltype(t)::unpack(Row{reinterpret_cast<uint8_t *>(&quads[j][r])}, 0);
          window.add_eights(w, x, all, least(i, 4 * x.runs - 1), i < 4 * x.runs);
        }
      });
    }
    return window;
  }
};

// A group takes 32 rows of Down, or all of Inject, over one chunk. Many groups read each chunk, so the streams
// are left alone: their new values go to `after`.
template <int window> struct StreamsDown {
  STREAM_ARGUMENTS
  ADD_ARGUMENTS
  const float *gain;
  uint8_t *down, *inject;
  float *after;
  float *squares;  // [token][stream][chunk][team]
  float *partial;  // [token][stream][chunk][Down's rows, then Inject's]
  int rank, down_type, inject_type;
  static constexpr int threads = 256, span = 16, quads = chunk_values / 4;
  static constexpr bool starts_early = true;

  BODY {
    GROUP_ARRAY(Float4, floats, window * quads);
    GROUP_ARRAY(Quad, bytes, window * quads / 4);
    GROUP_ARRAY(Float2, scales, window * quads / 8);
    const int per_stream = pieces(width, chunk_values), chunks = count * per_stream, chunk = pinned(group() % chunks);
    const int stream = pinned(chunk / per_stream), first = (chunk - stream * per_stream) * chunk_values, runs = least(chunk_values, width - first) / 32;
    const int first_row = pinned(group() / chunks * 32), type = first_row < rank ? down_type : inject_type;
    const int i = member() % quads, column = first + 4 * least(i, 8 * runs - 1), at = stream * width + column;
    const bool inside = i < 8 * runs;
    const Float4 gains = four([&](int j) INLINED { return gain[at + j]; });
    const int mine = member() / span * 2, r = lane() % span;
    const int row = first_row < rank ? first_row + mine : mine, last = (first_row < rank ? rank : count) - 1;
    uint8_t *matrix = first_row < rank ? down : inject;
    const Pair pair = {type, count * width / 32, (stream * width + first) / 32, nullptr, {matrix, matrix}, {least(row, last), least(row + 1, last)}};
    Held<span, 4> weights(pair, runs);
    await_earlier();

    LOAD_AHEAD for (int t = team() / chunk_teams; t < tokens; t += threads / quads) {
      const Float4 x = four([&](int j) INLINED { return after_adding(*this, t, stream, column + j); });
      const Float4 y = four([&](int j) INLINED { return x[j] * gains[j]; });
      if (type == Q8_0::id) {
        Forms{nullptr, bytes, scales, runs}.store_bytes(t, i, y, inside);
      } else if (inside) {
        floats[Inputs::deal(runs, t, i)] = y;
      }
      if (first_row != 0) continue;
      const float sum = team_sum(inside ? x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3] : 0);
      if (lane() == 0) squares[(t * chunks + chunk) * chunk_teams + team() % chunk_teams] = sum;
      UNROLL for (int j = 0; j < 4; j++) {
        if (inside) after[t * count * width + at + j] = x[j];
      }
    }
    sync_group();
    const float sum = fold<span>(weights.template times<window>(Inputs{floats, bytes, scales, pinned(runs), true}, tokens).sums);
    if (r / 2 < tokens && row + r % 2 <= last) partial[(r / 2 * chunks + chunk) * (rank + most_streams) + first_row + mine + r % 2] = sum;
  }
};
EXPORT(streams_down_1, StreamsDown<1>, 128)
EXPORT(streams_down_2, StreamsDown<2>, 128)
EXPORT(streams_down_4, StreamsDown<4>, 128)
EXPORT(streams_down_8, StreamsDown<8>, 128)

// A group takes one run of columns in every stream. It stores their new values, and their mix as floats and as bytes.
template <int window> struct StreamsUp {
  STREAM_ARGUMENTS
  const float *gain;
  uint8_t *up;
  const float *after, *squares;
  const Float4 *partial;
  float *streams, *out, *weights;
  Quad *out_bytes;
  Float2 *out_scales;
  int rank, type;
  float epsilon;
  static constexpr int teams = 16, threads = teams * lanes, span = lanes / 4, at_once = 5;
  static constexpr bool starts_early = true;

  // Four rows of Down and Inject times the normalised streams. Four neighbouring lanes share out the streams.
  DEVICE Float4 add_chunks(const float *norms, int token, int i) const {
    const int per_stream = pieces(width, chunk_values), pitch = (rank + most_streams) / 4;
    float sums[4] = {};
    for (int s = token * count + lane() % 4; s < (token + 1) * count; s += 4) {
      NO_UNROLL for (int first = 0; first < per_stream; first += at_once) {
        UNROLL for (int c = 0; c < at_once; c++) {
          const Float4 part = partial[(s * per_stream + least(first + c, per_stream - 1)) * pitch + i];
          UNROLL for (int j = 0; j < 4; j++) sums[j] += (first + c < per_stream ? norms[s] : 0) * part[j];
        }
      }
    }
    return four([&](int j) INLINED { return span_sum<4>(sums[j]); });
  }

  BODY {
    GROUP_ARRAY(float, norms, window * most_streams);
    GROUP_ARRAY(float, terms, window * most_streams * 32);
    GROUP_ARRAY(Float4, floats, window * most_rank / 4);
    GROUP_ARRAY(Quad, bytes, window * most_rank / 16);
    GROUP_ARRAY(Float2, scales, window * most_rank / 32);
    const int first = 32 * group(), me = member(), runs = rank / 32, parts = pieces(width, chunk_values) * chunk_teams;
    const int column = me / span % 16 * 2, r = lane() % span;
    const auto rows_of = [&](int stream) INLINED {
      const int row = least(stream, count - 1) * width + first + column;
      return Held<span, 5>(Pair{type, runs, 0, nullptr, {up, up}, {row, row + 1}}, runs);
    };
    auto gates = rows_of(team() / 4);
    if (me < count) fetch_early(reinterpret_cast<const uint8_t *>(gain + me * width + first));
    await_earlier();

    for (int s = team(); s < tokens * count; s += teams) {
      float sum = lane() < parts ? squares[s * parts + lane()] : 0;
      UNROLL for (int j = 0; j < 32 / lanes; j++) {
        const int i = j * lanes + lane();
        const float x = after[s * width + first + i];
        streams[s * width + first + i] = x;
        terms[32 * s + i] = x * gain[s % count * width + first + i];
      }
      // Apart from the first, which would otherwise hold up the loads above.
      NO_UNROLL for (int i = lanes + lane(); i < parts; i += lanes) sum += squares[s * parts + i];
      sum = team_sum(sum);
      if (lane() == 0) norms[s] = inverse_root(sum * inverse(width) + epsilon) * inverse(count);
    }
    sync_group();
    const int quads = rank / 4 + (weights && group() == 0 ? most_streams / 4 : 0);
    NO_UNROLL for (int next = team() * lanes / 4; next < tokens * quads; next += threads / 4) {
      const int at = least(next + lane() / 4, tokens * quads - 1), token = at / quads, i = at % quads, j = lane() % 4;
      const Float4 v = add_chunks(norms, token, i);
      if (4 * i < rank && j == 0) floats[Inputs::deal(runs, token, i)] = four([&](int k) INLINED { return silu(v[k]); });
      const int stream = 4 * i + j - rank;
      if (stream >= 0 && stream < count) weights[token * count + stream] = 2 * sigmoid(j == 0 ? v[0] : j == 1 ? v[1] : j == 2 ? v[2] : v[3]);
    }
    sync_group();
    if (type == Q8_0::id) {
      for (int next = team() * lanes; next < tokens * 8 * runs; next += threads) {
        const int at = least(next + lane(), tokens * 8 * runs - 1), token = at / (8 * runs), i = at % (8 * runs);
        Forms{nullptr, bytes, scales, runs}.store_bytes(token, i, floats[Inputs::deal(runs, token, i)], at == next + lane());
      }
    }
    sync_group();
    NO_UNROLL for (int stream = team() / 4; stream < count; stream += teams / 4) {
      if (!loads_run_ahead || stream >= teams / 4) gates = rows_of(stream);
      const Window<window> products = gates.template times<window>(Inputs{floats, bytes, scales, runs, true}, tokens);
      UNROLL for (int t = 0; t < window; t++) {
        const float gate = sigmoid(products.template total<span>(t));
        if (t < tokens && r < 2) terms[32 * (t * count + stream) + column + r] *= gate * norms[t * count + stream];
      }
    }
    sync_group();
    if (team() * lanes < 8 * tokens) {
      const int token = least(me / 8, tokens - 1), i = me % 8;
      float sums[4] = {};
      for (int s = token * count; s < (token + 1) * count; s++) {
        UNROLL for (int j = 0; j < 4; j++) sums[j] += terms[32 * s + 4 * i + j];
      }
      UNROLL for (int j = 0; j < 4; j++) {
        if (me < 8 * tokens) out[token * width + first + 4 * i + j] = sums[j];
      }
      Forms{nullptr, out_bytes, out_scales, width / 32}.store_bytes(token, first / 4 + i, Float4{sums[0], sums[1], sums[2], sums[3]}, me < 8 * tokens);
    }
  }
};
EXPORT(streams_up_1, StreamsUp<1>, 128)
EXPORT(streams_up_2, StreamsUp<2>, 128)
EXPORT(streams_up_4, StreamsUp<4>, 128)
EXPORT(streams_up_8, StreamsUp<8>, 128)
