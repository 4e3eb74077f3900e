// Kernels that find a row's largest logits.
#include "group.hpp"

// A group takes one row. The least of 16 parts' largest logits has at least 16 at or above it, and seldom many more.
// Only those are ranked against each other.
struct Route {
  const float *logits;
  int *choices;
  float *weights;
  const float *in;
  float *report;  // may be null
  int rows, width, experts, chosen;
  static constexpr int threads = 256, teams = threads / lanes, each = 4;

  // Integers in the logits' order, a NaN's being the largest. None is 0.
  static DEVICE uint32_t key_of(float logit) {
    const uint32_t bits = to_bits(logit), size = bits & 0x7fffffff;
    return size > 0x7f800000 ? ~0u : bits == size ? 0x80000000 + size : 0x80000000 - size;
  }

  BODY {
    GROUP_ARRAY(uint32_t, tops, 16);
    GROUP_ARRAY(int, partial, teams);
    GROUP_ARRAY(Duo, candidates, each * threads);
    GROUP_ARRAY(int, best, 16);
    const float *row = logits + group() * experts;
    const int me = member();
    if (report) {
      // Stores could overlap the loads, as far as the compiler knows, and would hold each of them up.
      constexpr int at_once = 10;
      NO_UNROLL for (int first = me; first < width; first += at_once * threads) {
        float held[at_once];
        UNROLL for (int j = 0; j < at_once; j++) held[j] = in[group() * width + least(first + j * threads, width - 1)];
        UNROLL for (int j = 0; j < at_once; j++) {
          if (first + j * threads < width) report[group() * width + first + j * threads] = held[j];
        }
      }
    }
    uint32_t keys[each], top = 0;
    UNROLL for (int j = 0; j < each; j++) {
      keys[j] = j * threads + me < experts ? key_of(row[j * threads + me]) : 0;
      top = most(top, keys[j]);
    }
    UNROLL for (int mask = 1; mask < 16; mask *= 2) top = most(top, lane_xor(top, mask));
    if (me % 16 == 0) tops[me / 16] = top;
    sync_group();
    uint32_t flipped = ~tops[lane() % 16];
    UNROLL for (int mask = 1; mask < 16; mask *= 2) flipped = most(flipped, lane_xor(flipped, mask));
    const uint32_t bar = most(~flipped, 1);
    int count = 0;
    UNROLL for (int j = 0; j < each; j++) count += keys[j] >= bar;
    Counted counted = group_count<teams>(count, partial);
    UNROLL for (int j = 0; j < each; j++) {
      if (keys[j] >= bar) candidates[counted.before++] = Duo{keys[j], uint32_t(j * threads + me)};
    }
    sync_group();
    for (int i = me; i < counted.all; i += threads) {
      const Duo mine = candidates[i];
      int rank = 0;
      LOAD_AHEAD for (int j = 0; j < counted.all; j++) {
        const Duo other = candidates[j];
        rank += other[0] > mine[0] || (other[0] == mine[0] && other[1] < mine[1]);
      }
      if (rank < chosen) best[rank] = mine[1];
    }
    sync_group();
    if (team() == 0) {
      const int expert = best[least(lane(), chosen - 1)];
      const float weight = lane() < chosen ? exponential(row[expert] - row[best[0]]) : 0, total = team_sum(weight);
      if (lane() < chosen) {
        choices[group() * chosen + lane()] = expert;
        weights[group() * chosen + lane()] = weight * inverse(total);
      }
      if (lane() < chosen && report) {
        float *mine = report + rows * width + group() * chosen + lane();
        *reinterpret_cast<int *>(mine) = expert;
        mine[rows * chosen] = weight * inverse(total);
      }
    }
  }
};
EXPORT(route, Route, 64)

// Runs twice: from `logits` to a peak for each stretch of a row, then from those `peaks` to `out`.
// A team takes one stretch, or one row.
struct Likeliest {
  const float *logits;
  Float4 *peaks;
  float *out;
  int width, stretches;
  static constexpr int threads = lanes;

  // The first largest of some logits, and the sum of their exponentials over its own.
  struct Peak {
    float top, index, total;
    DEVICE void join(float other, float other_index, float other_total) {
      const float joint = larger(top, other);
      total = total * exponential(top - joint) + other_total * exponential(other - joint);
      if (other > top || (other == top && other_index < index)) index = other_index;
      top = joint;
    }
  };

  BODY {
    Peak peak = {-3e38f, 0, 0};
    if (logits) {
      const int length = pieces(width, stretches), first = group() % stretches * length;
      const float *row = logits + group() / stretches * width;
      LOAD_AHEAD for (int i = first + lane(); i < least(first + length, width); i += lanes) peak.join(row[i], i, 1);
    } else {
      LOAD_AHEAD for (int i = lane(); i < stretches; i += lanes) {
        const Float4 other = peaks[group() * stretches + i];
        peak.join(other[0], other[1], other[2]);
      }
    }
    UNROLL for (int mask = 1; mask < lanes; mask *= 2) peak.join(lane_xor(peak.top, mask), lane_xor(peak.index, mask), lane_xor(peak.total, mask));
    if (logits && lane() == 0) peaks[group()] = Float4{peak.top, peak.index, peak.total, 0};
    if (!logits && lane() < 2) out[2 * group() + lane()] = lane() ? inverse(peak.total) : peak.index;
  }
};
EXPORT(likeliest, Likeliest, 128)
