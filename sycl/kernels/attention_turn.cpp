// Normalises and rotates queries and keys, lists the queries, and puts keys and values in the cache.
// A team takes one head of one row.
#include "attention.hpp"

struct AttentionTurn {
  ATTENTION_ARGUMENTS
  const float *q, *k, *v, *q_gain, *k_gain, *turns;
  float *queries;
  uint16_t *keys, *values;
  int q_stride, pairs, adjacent;
  float q_epsilon, k_epsilon;
  static constexpr int threads = 128, teams = threads / lanes;

  template <class Store>
  DEVICE void turn(int row, const float *x, const float *gain, float epsilon, Store store) const {
    float scale = 1;
    if (gain) {
      float squares = 0;
      LOAD_AHEAD for (int i = lane(); i < size; i += lanes) squares += x[i] * x[i];
      scale = inverse_root(team_sum(squares) * inverse(size) + epsilon);
    }
    LOAD_AHEAD for (int p = lane(); p < size / 2; p += lanes) {
      const bool turned = p < pairs, apart = turned && !adjacent;
      const int i = apart ? p : 2 * p, j = apart ? p + pairs : 2 * p + 1;
      const float a = x[i] * (gain ? scale * gain[i] : 1), b = x[j] * (gain ? scale * gain[j] : 1);
      const float cos = turned ? turns[2 * row * pairs + p] : 1, sin = turned ? turns[(2 * row + 1) * pairs + p] : 0;
      store(i, a * cos - b * sin);
      store(j, a * sin + b * cos);
    }
  }

  BODY {
    // Each KV head has `ratio` queries, then its key, then its value.
    const int at = group() * teams + team(), part = at % (ratio + 2), head = at / (ratio + 2);
    const int row = head / kv_heads, kv_head = head % kv_heads;
    if (row >= rows) return;
    const int cell = row + (start ? *start : 0), in_cache = (kv_head * cells + cell) * size;
    if (part < ratio) {
      float *query = queries + ((kv_head * rows + row) * ratio + part) * size;
      const float scale = log2e * inverse_root(size);
      turn(row, q + (head * ratio + part) * q_stride, q_gain, q_epsilon, [&](int i, float x) INLINED { query[i] = x * scale; });
    } else if (cell < cells && part == ratio) {
      turn(row, k + head * size, k_gain, k_epsilon, [&](int i, float x) INLINED { keys[in_cache + i] = to_half(x); });
    } else if (cell < cells) {
      LOAD_AHEAD for (int i = lane(); i < size; i += lanes) values[in_cache + i] = to_half(v[head * size + i]);
    }
  }
};
EXPORT(attention_turn, AttentionTurn, 64)
