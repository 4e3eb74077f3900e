// Attention for decoding. A group takes four queries over one stretch of cells, and leaves for
// `attention_merge` their unscaled results, each with its largest score and its sum of weights.
#include "attention.hpp"

struct AttentionSplit {
  ATTENTION_ARGUMENTS
  const Float4 *queries;
  const Quad *keys, *values;
  float *results;  // [KV head][query][split][size]
  Float2 *totals;  // [KV head][query][split]
  int splits, first_group;
  static constexpr int threads = 128, teams = threads / lanes, longest = 1024;

  // Eight lanes share two keys, which makes their loads whole cache lines, and end with one score each.
  DEVICE void score(float *scores, const Float4 *q, const Quad *key, int length, int visible) const {
    const int quads = size / 8, part = lane() % 8;
    for (int first = 0; first < length; first += threads / 4) {
      const int cell = first + 2 * (team() * (lanes / 8) + lane() / 8);
      float sums[8] = {};
      LOAD_AHEAD for (int i = part; i < quads; i += 8) {
        Float8 k[2];
        UNROLL for (int c = 0; c < 2; c++) k[c] = from_halves(key[least(cell + c, length - 1) * quads + i]);
        UNROLL for (int u = 0; u < 4; u++) {
          const Float8 x = join(q[64 * u + i], q[64 * u + 32 + i]);
          UNROLL for (int j = 0; j < 8; j++) {
            UNROLL for (int c = 0; c < 2; c++) sums[4 * c + u] += k[c].at[j] * x.at[j];
          }
        }
      }
      const float sum = fold<8>(sums);
      scores[4 * cell + part] = cell + part / 4 < visible ? sum : 2 * unseen;
    }
  }

  // Turns one query's scores into weights.
  static DEVICE Float2 weigh(float *scores, int length) {
    float top = unseen, sum = 0;
    for (int cell = lane(); cell < length; cell += lanes) top = larger(top, scores[4 * cell]);
    top = team_max(top);
    for (int cell = lane(); cell < length; cell += lanes) sum += scores[4 * cell] = two_to(scores[4 * cell] - top);
    return Float2{top, team_sum(sum)};
  }

  BODY {
    GROUP_ARRAY(Float4, q, 4 * 64);
    GROUP_ARRAY(float, shared, 4 * longest);  // [cell][query] scores, then 32 sums from each thread
    const int listed = rows * ratio, blocks = pieces(listed, 4), quads = size / 8;
    const int at = first_group + group();
    const int first_query = at % blocks * 4, kv_head = at / blocks % kv_heads, split = at / blocks / kv_heads;
    const int stretch = split_length(*this), first = split * stretch;
    const int length = least(stretch, cells_seen(*this, listed - 1) - first);
    const int in_cache = (kv_head * cells + first) * quads, in_list = kv_head * listed + first_query;
    const int count = least(4, listed - first_query);
    if (length > 0) {  // the same for the whole group
      for (int i = thread(); i < 8 * quads; i += threads) {
        const int u = i / (2 * quads), j = i % (2 * quads);
        q[64 * u + j % 2 * 32 + j / 2] = queries[(in_list + least(u, count - 1)) * 2 * quads + j];
      }
      sync_group();
      score(shared, q, keys + in_cache, length, cells_seen(*this, first_query + lane() % 4) - first);
      sync_group();
      if (team() < count) {
        const Float2 total = weigh(shared + team(), length);
        if (lane() == 0) totals[(in_list + team()) * splits + split] = total;
      }
      sync_group();

      // A thread takes eight columns of every so-many cells.
      const int slots = threads / quads, slot = thread() / quads, column = thread() % quads;
      float sums[4][8] = {};
      LOAD_AHEAD for (int cell = slot < slots ? slot : length; cell < length; cell += slots) {
        const Float8 v = from_halves(values[in_cache + cell * quads + column]);
        UNROLL for (int u = 0; u < 4; u++) {
          const float weight = shared[4 * cell + u];
          UNROLL for (int j = 0; j < 8; j++) sums[u][j] += weight * v.at[j];
        }
      }
      sync_group();
      UNROLL for (int u = 0; u < 4; u++) {
        UNROLL for (int j = 0; j < 8; j++) shared[(u * threads + thread()) * 8 + j] = sums[u][j];
      }
      sync_group();
      for (int i = thread(); i < count * size; i += threads) {
        const int u = i / size, j = i % size;
        float sum = 0;
        for (int s = 0; s < slots; s++) sum += shared[u * threads * 8 + s * size + j];
        results[((in_list + u) * splits + split) * size + j] = sum;
      }
    }
  }
};
EXPORT(attention_split, AttentionSplit, 64)
