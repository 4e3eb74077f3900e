// Joins the stretches that `attention_split` left. A group takes `lanes` values of one query,
// and its teams share out the stretches.
#include "attention.hpp"

struct AttentionMerge {
  ATTENTION_ARGUMENTS
  const float *results;
  const Float2 *totals;
  const float *gated;
  float *out;
  int splits;
  static constexpr int teams = 16, threads = teams * lanes;

  BODY {
    GROUP_ARRAY(Float2, partial, threads);
    const int listed = rows * ratio, parts = pieces(size, lanes);
    const int query = group() / parts, i = group() % parts * lanes + lane();
    const int used = pieces(cells_seen(*this, listed - 1), split_length(*this));
    const Float2 *total = totals + query * splits;
    float top = unseen, sum = 0, weights = 0;
    LOAD_AHEAD for (int s = lane(); s < used; s += lanes) top = larger(top, total[s][0]);
    top = team_max(top);
    LOAD_AHEAD for (int s = team(); s < used; s += teams) {
      const Float2 t = total[s];
      const float weight = two_to(t[0] - top);
      sum += weight * results[(query * splits + s) * size + least(i, size - 1)];
      weights += weight * t[1];
    }
    partial[team() * lanes + lane()] = Float2{sum, weights};
    sync_group();
    if (team() == 0 && i < size) {
      UNROLL for (int t = 1; t < teams; t++) {
        const Float2 p = partial[t * lanes + lane()];
        sum += p[0];
        weights += p[1];
      }
      store_result(*this, head_of(*this, query / listed, query % listed), i, sum * inverse(weights));
    }
  }
};
EXPORT(attention_merge, AttentionMerge, 64)
