// The gated delta rule for a window, in one launch, and the last step for prompts too.
#include <utility>

#include "deltanet.hpp"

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

// A group takes one value head through a window. Other heads read the same history, so it stays as it is. Any further
// groups take a channel a thread: they keep the rows in `stash`, and move the history of the layer before on.
struct DeltaWindow {
  DELTA_ARGUMENTS
  DELTA_INPUTS
  DELTA_OUTPUTS
  Float4 *state;
  float *earlier_history;
  const float *earlier_stash;
  float *stash;
  int trial;
  static constexpr int teams = 16, threads = teams * lanes, columns = threads / column_lanes;
  static constexpr bool starts_early = true;
  // A column's rows wait for each other, so a lane takes several columns side by side.
  static constexpr int side_by_side = loads_run_ahead ? 4 : 1;

  struct Columns {
    Column at[side_by_side];
  };
  template <int... n> DEVICE Columns load(int first, std::integer_sequence<int, n...>) const { return {{Column(state, size, group(), first + n * columns)...}}; }
  DEVICE Columns load(int first) const { return load(first, std::make_integer_sequence<int, side_by_side>{}); }

  // Starts the head's small inputs on their way to the cache, as each would otherwise be waited for in turn.
  DEVICE void fetch_constants(int head) const {
    if (!loads_run_ahead || thread() >= 3 * size || thread() % 8) return;
    const int kind = thread() / size, channel = (kind * key_heads + (kind == 2 ? head : head % key_heads)) * size + thread() % size;
    const auto fetch = [](const float *value) INLINED { fetch_early(reinterpret_cast<const uint8_t *>(value)); };
    fetch(conv + channel * taps);
    if (thread() % 32 < 8 * (taps - 1)) fetch(history + thread() % 32 / 8 * channels_of(*this) + channel);
    if (gain && kind == 0) fetch(gain + thread());
    if (thread() < 16) fetch((thread() ? decay : time_bias) + head);
  }

  BODY {
    GROUP_ARRAY(Float4, queries_and_keys, 2 * most_tokens * head_quads);
    GROUP_ARRAY(float, values, most_tokens * widest);
    GROUP_ARRAY(float, results, most_tokens * widest);
    GROUP_ARRAY(Float2, rates, most_tokens);
    const int head = group(), slot = member() / column_lanes;
    if (head >= value_heads) {
      const int channel = (head - value_heads) * threads + thread(), channels = channels_of(*this);
      await_earlier();
      if (earlier_history) remember(*this, earlier_history, earlier_stash, channel);
      for (int at = channel; channel < channels && at < rows * channels; at += channels) stash[at] = qkv[at];
      return;
    }
    // The launch before is never one that writes this state.
    Columns mine = load(slot);
    fetch_constants(head);
    await_earlier();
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
    sync_group();
    NO_UNROLL for (int first = 0; first < size; first += side_by_side * columns) {
      if (side_by_side * columns < widest && first > 0) mine = load(first + slot);
      NO_UNROLL for (int row = 0; row < rows; row++) {
        const Float2 rate = rates[row];
        const int at = row * widest + first + slot;
        UNROLL for (int n = 0; n < side_by_side; n++) mine.at[n].advance(queries_and_keys + (2 * row + 1) * head_quads, values[at + n * columns], rate[0], rate[1]);
        if (!out) continue;
        float recalled[side_by_side];
        UNROLL for (int n = 0; n < side_by_side; n++) recalled[n] = mine.at[n].recall(queries_and_keys + 2 * row * head_quads);
        UNROLL for (int n = 0; n < side_by_side; n++) {
          if (lane() % column_lanes == 0) results[at + n * columns] = recalled[n];
        }
      }
      UNROLL for (int n = 0; n < side_by_side; n++) {
        if (!trial) mine.at[n].store();
      }
    }
    sync_group();
    if (out && team() < rows) finish_head(*this, team(), head, results + team() * widest);
  }
};
EXPORT(delta_window, DeltaWindow, 128)
