// The gated delta rule, in three steps of which only the second goes through the rows in order.
#include "maths.hpp"

// Heads in `mixed` are padded with zeros to this size, so that the inner loop needs no masks.
constexpr int widest = 128, most_taps = 4;

#define DELTA_ARGUMENTS int rows, key_heads, value_heads, size;

// Convolves QKV into `mixed`, normalises queries and keys, and works out each value head's β and λ.
// A group takes one head of one row.
struct DeltaMix {
  DELTA_ARGUMENTS
  const float *qkv, *history, *conv, *beta, *alpha, *decay, *time_bias;
  float *mixed;
  Float2 *rates;
  int taps;
  static constexpr int threads = widest, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(float, partial, teams);
    const int heads = 2 * key_heads + value_heads, row = group() / heads, head = group() % heads;
    const int channels = heads * size, channel = head * size + thread();
    float x = 0;
    if (thread() < size) {
      UNROLL for (int j = 0; j < most_taps; j++) {
        const int from = row - (taps - 1) + j;
        if (j >= taps) continue;
        x += conv[channel * taps + j] * (from < 0 ? history[(row + j) * channels + channel] : qkv[from * channels + channel]);
      }
      x = silu(x);
    }
    const float squares = team_sum(x * x);
    if (lane() == 0) partial[team()] = squares;
    sync_group();
    const float scale = inverse_root(team_sum(lane() < teams ? partial[lane()] : 0) + 1e-6f);
    const int h = head - 2 * key_heads;
    mixed[group() * widest + thread()] = h >= 0 ? x : head >= key_heads ? x * scale : x * scale * inverse_root(size);
    if (h >= 0 && thread() == 0) {
      const int at = row * value_heads + h;
      const float time = alpha[at] + time_bias[h], softplus = larger(time, 0) + log_one_plus(exponential(-magnitude(time)));
      rates[at] = Float2{sigmoid(beta[at]), exponential(decay[h] * softplus)};
    }
  }
};
EXPORT(delta_mix, DeltaMix, 64)

// Advances the state, which stays in registers from the first row to the last. Its columns do not affect
// each other: 16 lanes take one, and hold eight of its values each.
struct DeltaScan {
  DELTA_ARGUMENTS
  const Float4 *mixed;
  const float *mixed_values;  // the same memory
  const Float2 *rates;
  Float4 *state;  // [value head][column][key]
  float *out;
  static constexpr int threads = 128, span = 16, columns = threads / span, quads = widest / 4;
  // Rows reach the group this many at a time, so that it waits for memory once for all of them.
  static constexpr int batch = span;

  BODY {
    GROUP_ARRAY(Float4, queries, batch * quads);
    GROUP_ARRAY(Float4, keys, batch * quads);
    GROUP_ARRAY(Float4, steps, batch * columns);  // a column's value, β and λ
    const int heads = 2 * key_heads + value_heads, groups = pieces(size, columns);
    const int head = group() / groups, first_column = group() % groups * columns, key_head = head % key_heads;
    const int part = lane() % span, slot = team() * (lanes / span) + lane() / span, column = first_column + slot;
    Float4 *mine = state + (head * size + column) * (size / 4) + part;
    const bool has_low = column < size && 4 * part < size, has_high = column < size && 4 * (part + span) < size;
    Float8 s = join(has_low ? mine[0] : Float4{}, has_high ? mine[span] : Float4{});
    for (int first = 0; first < rows; first += batch) {
      const int count = least(batch, rows - first);
      sync_group();
      LOAD_AHEAD for (int pass = 0; pass < batch * quads / threads; pass++) {
        const int i = pass * threads + thread(), row = least(first + i / quads, rows - 1);
        queries[i] = mixed[(row * heads + key_head) * quads + i % quads];
        keys[i] = mixed[(row * heads + key_heads + key_head) * quads + i % quads];
      }
      const int row = least(first + thread() / columns, rows - 1);
      const float v = mixed_values[(row * heads + 2 * key_heads + head) * widest + first_column + thread() % columns];
      const Float2 rate = rates[row * value_heads + head];
      steps[thread()] = Float4{v, rate[0], rate[1], 0};
      sync_group();

      float result = 0;  // lane i of a column keeps its result for row i
      LOAD_AHEAD for (int i = 0; i < count; i++) {
        const Float8 k = join(keys[i * quads + part], keys[i * quads + part + span]);
        const Float4 step = steps[i * columns + slot];
        const float keep = step[2], change = step[1] * (step[0] - keep * span_sum<span>(dot(s, k)));
        UNROLL for (int j = 0; j < 8; j++) s.at[j] = keep * s.at[j] + change * k.at[j];
        const float sum = span_sum<span>(dot(s, join(queries[i * quads + part], queries[i * quads + part + span])));
        result = i == part ? sum : result;
      }
      if (part < count && column < size) out[((first + part) * value_heads + head) * size + column] = result;
    }
    if (has_low) mine[0] = s.low();
    if (has_high) mine[span] = s.high();
  }
};
EXPORT(delta_scan, DeltaScan, 128)

// Normalises and gates the results in place: a team takes one value head of one row.
// The groups after those move the history on, now that nothing reads it: a thread takes one channel.
struct DeltaGate {
  DELTA_ARGUMENTS
  const float *qkv, *gate, *gain;
  float *history, *out;
  int taps;
  float epsilon;
  static constexpr int threads = 128, teams = threads / lanes;

  DEVICE void finish(int head) const {
    float x[widest / lanes], gates[widest / lanes], squares = 0;
    UNROLL for (int j = 0; j < widest / lanes; j++) {
      const int i = j * lanes + lane();
      x[j] = i < size ? out[head * size + i] : 0;
      gates[j] = i < size ? silu(gate[head * size + i]) * (gain ? gain[i] : 1) : 0;
      squares += x[j] * x[j];
    }
    const float scale = gain ? inverse_root(team_sum(squares) * inverse(size) + epsilon) : 1;
    UNROLL for (int j = 0; j < widest / lanes; j++) {
      const int i = j * lanes + lane();
      if (i < size) out[head * size + i] = x[j] * scale * gates[j];
    }
  }

  DEVICE void remember(int channel) const {
    const int channels = (2 * key_heads + value_heads) * size;
    if (channel >= channels) return;
    for (int j = 0; j < taps - 1; j++) {
      const int from = rows - (taps - 1) + j;
      history[j * channels + channel] = from < 0 ? history[(rows + j) * channels + channel] : qkv[from * channels + channel];
    }
  }

  BODY {
    const int heads = rows * value_heads, groups = pieces(heads, teams), head = group() * teams + team();
    if (head < heads) finish(head);
    if (group() >= groups) remember((group() - groups) * threads + thread());
  }
};
EXPORT(delta_gate, DeltaGate, 64)
