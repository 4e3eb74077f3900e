// The gated delta rule, for prompts in three steps of which only the second goes through the rows in order.
// A window takes them all in one launch.
#include "group.hpp"
#include "rounding.hpp"

// Heads in `mixed` are padded with zeros to this size, so that the inner loop needs no masks.
constexpr int widest = 128, most_taps = 4;

#define DELTA_ARGUMENTS int rows, key_heads, value_heads, size, taps;
#define DELTA_INPUTS const float *qkv, *history, *conv, *beta, *alpha, *decay, *time_bias;
// A null `out` leaves the results out, and a null `out_bytes` their rounded form.
#define DELTA_OUTPUTS       \
  const float *gate, *gain; \
  float *out;               \
  Quad *out_bytes;          \
  Float2 *out_scales;       \
  int sigmoid_gate;         \
  float epsilon;

// A column of the state is shared by this many lanes, which hold eight of its values each.
constexpr int column_lanes = 16, head_quads = widest / 4;

template <class Kernel> DEVICE int channels_of(const Kernel &k) { return (2 * k.key_heads + k.value_heads) * k.size; }

template <class Kernel> DEVICE float convolved(const Kernel &k, int row, int channel) {
  const int channels = channels_of(k);
  float x = 0;
  UNROLL for (int j = 0; j < most_taps; j++) {
    const int from = row - (k.taps - 1) + j;
    if (j < k.taps) x += k.conv[channel * k.taps + j] * (from < 0 ? k.history[(row + j) * channels + channel] : k.qkv[from * channels + channel]);
  }
  return silu(x);
}

// β and λ.
template <class Kernel> DEVICE Float2 rates_of(const Kernel &k, int row, int head) {
  const int at = row * k.value_heads + head;
  const float time = k.alpha[at] + k.time_bias[head], softplus = larger(time, 0) + log_one_plus(exponential(-magnitude(time)));
  return Float2{sigmoid(k.beta[at]), exponential(k.decay[head] * softplus)};
}

// A lane's part of a column of the state, which is laid out [value head][column][key].
struct Column {
  Float8 s;
  Float4 *mine;
  bool has_low, has_high;

  DEVICE Column(Float4 *state, int size, int head, int column) {
    const int part = lane() % column_lanes;
    mine = state + (head * size + column) * (size / 4) + part;
    has_low = column < size && 4 * part < size;
    has_high = column < size && 4 * (part + column_lanes) < size;
    s = join(has_low ? mine[0] : Float4{}, has_high ? mine[column_lanes] : Float4{});
  }
  static DEVICE Float8 part_of(const Float4 *head) { return join(head[lane() % column_lanes], head[lane() % column_lanes + column_lanes]); }
  DEVICE void advance(const Float4 *key, float value, float beta, float keep) {
    const Float8 k = part_of(key);
    const float change = beta * (value - keep * span_sum<column_lanes>(dot(s, k)));
    UNROLL for (int j = 0; j < 8; j++) s.at[j] = keep * s.at[j] + change * k.at[j];
  }
  DEVICE float recall(const Float4 *query) const { return span_sum<column_lanes>(dot(s, part_of(query))); }
  DEVICE void store() const {
    if (has_low) mine[0] = s.low();
    if (has_high) mine[column_lanes] = s.high();
  }
};

// A team normalises and gates the results of one value head of one row.
template <class Kernel> DEVICE void finish_head(const Kernel &k, int row, int head, const float *results) {
  const int first = (row * k.value_heads + head) * k.size;
  float x[head_quads / lanes][4], squares = 0;
  UNROLL for (int n = 0; n < head_quads / lanes; n++) {
    UNROLL for (int j = 0; j < 4; j++) {
      const int wanted = 4 * (n * lanes + lane()) + j, i = least(wanted, k.size - 1);
      const float result = wanted < k.size ? results[i] : 0, gate = k.gate[first + i];
      x[n][j] = result * sigmoid(gate) * (k.sigmoid_gate ? 1 : gate) * (k.gain ? k.gain[i] : 1);
      squares += result * result;
    }
  }
  const float scale = k.gain ? inverse_root(team_sum(squares) * inverse(k.size) + k.epsilon) : 1;
  UNROLL for (int n = 0; n < head_quads / lanes; n++) {
    const int i = n * lanes + lane();
    const Float4 v = four([&](int j) INLINED { return x[n][j] * scale; });
    UNROLL for (int j = 0; j < 4; j++) {
      if (4 * i < k.size) k.out[first + 4 * i + j] = v[j];
    }
    if (k.out_bytes) Forms{nullptr, k.out_bytes, k.out_scales, k.value_heads * k.size / 32}.store_bytes(row, head * k.size / 4 + i, v, 4 * i < k.size);
  }
}

// Moves one channel of a history on, which has to wait for a launch in which nothing reads it.
template <class Kernel> DEVICE void remember(const Kernel &k, float *history, const float *qkv, int channel) {
  const int channels = channels_of(k);
  if (channel >= channels) return;
  for (int j = 0; j < k.taps - 1; j++) {
    const int from = k.rows - (k.taps - 1) + j;
    history[j * channels + channel] = from < 0 ? history[(k.rows + j) * channels + channel] : qkv[from * channels + channel];
  }
}

// Convolves QKV into `mixed`, normalises queries and keys, and works out each value head's β and λ.
// A group takes one head of one row.
struct DeltaMix {
  DELTA_ARGUMENTS
  DELTA_INPUTS
  float *mixed;
  Float2 *rates;
  static constexpr int threads = widest, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(float, partial, teams);
    const int heads = 2 * key_heads + value_heads, row = group() / heads, head = group() % heads;
    const float x = thread() < size ? convolved(*this, row, head * size + thread()) : 0;
    const float scale = inverse_root(group_sum<teams>(x * x, partial) + 1e-6f);
    const int h = head - 2 * key_heads;
    mixed[group() * widest + thread()] = h >= 0 ? x : head >= key_heads ? x * scale : x * scale * inverse_root(size);
    if (h >= 0 && thread() == 0) rates[row * value_heads + h] = rates_of(*this, row, h);
  }
};
EXPORT(delta_mix, DeltaMix, 64)

// Advances the state, which stays in registers from the first row to the last. Its columns do not affect each other.
struct DeltaScan {
  DELTA_ARGUMENTS
  const Float4 *mixed;
  const float *mixed_values;  // the same memory
  const Float2 *rates;
  Float4 *state;
  float *out;
  static constexpr int threads = 128, span = column_lanes, columns = threads / span, quads = head_quads;
  // Rows reach the group this many at a time, so that it waits for memory once for all of them.
  static constexpr int batch = span;

  BODY {
    GROUP_ARRAY(Float4, queries, batch * quads);
    GROUP_ARRAY(Float4, keys, batch * quads);
    GROUP_ARRAY(Float4, steps, batch * columns);  // a column's value, β and λ
    const int heads = 2 * key_heads + value_heads, groups = pieces(size, columns);
    const int head = group() / groups, first_column = group() % groups * columns, key_head = head % key_heads;
    const int part = lane() % span, slot = team() * (lanes / span) + lane() / span, column = first_column + slot;
    Column mine(state, size, head, column);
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
        const Float4 step = steps[i * columns + slot];
        mine.advance(keys + i * quads, step[0], step[1], step[2]);
        const float sum = mine.recall(queries + i * quads);
        result = i == part ? sum : result;
      }
      if (out && part < count && column < size) out[((first + part) * value_heads + head) * size + column] = result;
    }
    mine.store();
  }
};
EXPORT(delta_scan, DeltaScan, 128)

// A thread moves one channel of the history on. In any groups after those, a team finishes one value head of one row, in place.
struct DeltaGate {
  DELTA_ARGUMENTS
  DELTA_OUTPUTS
  float *history;
  const float *qkv;
  static constexpr int threads = 128, teams = threads / lanes;

  BODY {
    remember(*this, history, qkv, group() * threads + thread());
    const int head = (group() - pieces(channels_of(*this), threads)) * teams + team();
    if (head >= 0 && head < rows * value_heads) finish_head(*this, head / value_heads, head % value_heads, out + head * size);
  }
};
EXPORT(delta_gate, DeltaGate, 64)

// A group takes one value head through a window. Other heads read the same history, so it stays as it is,
// but that of the layer before can be moved on here.
struct DeltaWindow {
  DELTA_ARGUMENTS
  DELTA_INPUTS
  DELTA_OUTPUTS
  Float4 *state;
  float *earlier_history;
  const float *earlier_qkv;
  int trial;
  static constexpr int teams = 16, threads = teams * lanes, columns = threads / column_lanes;

  BODY {
    GROUP_ARRAY(Float4, queries_and_keys, 2 * most_tokens * head_quads);
    GROUP_ARRAY(float, values, most_tokens * widest);
    GROUP_ARRAY(float, results, most_tokens * widest);
    GROUP_ARRAY(Float2, rates, most_tokens);
    const int head = group(), slot = member() / column_lanes;
    if (earlier_history) {
      for (int i = head * threads + thread(); i < channels_of(*this); i += value_heads * threads) remember(*this, earlier_history, earlier_qkv, i);
    }
    if (team() == teams - 1 && lane() < rows) rates[lane()] = rates_of(*this, lane(), head);
    NO_UNROLL for (int at = team(); at < 3 * rows; at += teams) {
      const int row = at / 3, kind = at % 3, first = (kind * key_heads + (kind == 2 ? head : head % key_heads)) * size;
      float x[head_quads / lanes][4], squares = 0;
      UNROLL for (int n = 0; n < head_quads / lanes; n++) {
        UNROLL for (int j = 0; j < 4; j++) {
          const int i = 4 * (n * lanes + lane()) + j;
          const float value = convolved(*this, row, first + least(i, size - 1));
          x[n][j] = i < size ? value : 0;
          squares += x[n][j] * x[n][j];
        }
      }
      const float scale = inverse_root(team_sum(squares) + 1e-6f) * (kind ? 1 : inverse_root(size));
      UNROLL for (int n = 0; n < head_quads / lanes; n++) {
        const int i = n * lanes + lane();
        if (kind < 2) queries_and_keys[(2 * row + kind) * head_quads + i] = four([&](int j) INLINED { return x[n][j] * scale; });
        UNROLL for (int j = 0; j < 4; j++) {
          if (kind == 2) values[row * widest + 4 * i + j] = x[n][j];
        }
      }
    }
    Column next(state, size, head, slot);
    sync_group();
    NO_UNROLL for (int first = 0; first < size; first += columns) {
      Column mine = next;
      next = Column(state, size, head, first + columns + slot);
      for (int row = 0; row < rows; row++) {
        const int at = row * widest + first + slot;
        const Float2 rate = rates[row];
        mine.advance(queries_and_keys + (2 * row + 1) * head_quads, values[at], rate[0], rate[1]);
        if (!out) continue;
        const float result = mine.recall(queries_and_keys + 2 * row * head_quads);
        if (lane() % column_lanes == 0) results[at] = result;
      }
      if (!trial) mine.store();
    }
    sync_group();
    if (out && team() < rows) finish_head(*this, team(), head, results + team() * widest);
  }
};
EXPORT(delta_window, DeltaWindow, 128)
