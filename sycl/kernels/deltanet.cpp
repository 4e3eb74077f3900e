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
        if (j < taps) x += conv[channel * taps + j] * (from < 0 ? history[(row + j) * channels + channel] : qkv[from * channels + channel]);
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
EXPORT(delta_mix, DeltaMix)

// Advances the state, which stays in registers from the first row to the last. Its columns do not affect
// each other: 16 lanes take one, and hold eight of its values each.
struct DeltaScan {
  DELTA_ARGUMENTS
  const Float4 *mixed;
  const float *mixed_values;  // the same memory
  const Float2 *rates;
  Float4 *state;  // [value head][column][key]
  float *out;
  static constexpr int threads = 128, span = 16;

  struct Step {
    Float8 q, k;
    float v;
    Float2 rate;
  };

  DEVICE Step load(int row, int head, int column, int part) const {
    const int first = row * (2 * key_heads + value_heads);
    const Float4 *q = mixed + (first + head % key_heads) * (widest / 4) + part, *k = q + key_heads * (widest / 4);
    const float v = mixed_values[(first + 2 * key_heads + head) * widest + column];
    return {join(q[0], q[span]), join(k[0], k[span]), v, rates[row * value_heads + head]};
  }

  BODY {
    const int width = value_heads * size, part = lane() % span;
    const int wanted = (group() * threads + team() * lanes + lane()) / span, at = least(wanted, width - 1);
    const int head = at / size, column = at % size;
    Float4 *mine = state + at * (size / 4) + part;
    const bool has_low = 4 * part < size && wanted < width, has_high = 4 * (part + span) < size && wanted < width;
    Float8 s = join(has_low ? mine[0] : Float4{}, has_high ? mine[span] : Float4{});
    Step next = load(0, head, column, part);
    for (int row = 0; row < rows; row++) {
      // The next row's loads are in flight while this one is worked on.
      const Step now = next;
      next = load(least(row + 1, rows - 1), head, column, part);
      const float beta = now.rate[0], keep = now.rate[1];
      float recalled = 0, result = 0;
      UNROLL for (int i = 0; i < 8; i++) recalled += s.at[i] * now.k.at[i];
      const float change = beta * (now.v - keep * span_sum<span>(recalled));
      UNROLL for (int i = 0; i < 8; i++) {
        s.at[i] = keep * s.at[i] + change * now.k.at[i];
        result += s.at[i] * now.q.at[i];
      }
      result = span_sum<span>(result);
      if (part == 0 && has_low) out[row * width + at] = result;
    }
    if (has_low) mine[0] = Float4{s.at[0], s.at[1], s.at[2], s.at[3]};
    if (has_high) mine[span] = Float4{s.at[4], s.at[5], s.at[6], s.at[7]};
  }
};
EXPORT(delta_scan, DeltaScan)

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
    const float scale = gain ? inverse_root(team_sum(squares) / size + epsilon) : 1;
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
EXPORT(delta_gate, DeltaGate)
