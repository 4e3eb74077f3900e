// Normalises rows, and writes them as floats, as bytes with a scale for each run of 32, or both.
// A group takes 1,024 values of one row, four to a thread.
#include "maths.hpp"

struct Prepare {
  const float *in, *gain, *bias;
  float *floats;    // rows of `padded` values
  uint32_t *bytes;  // for each row, the low quads of its runs, then their high quads
  Float2 *scales;   // for each run, its scale and the sum of its rounded values
  int width, padded;
  float epsilon;
  static constexpr int threads = 256, teams = threads / lanes;

  template <class Term> DEVICE float mean_of(const float *row, float *partial, Term term) const {
    float sum = 0;
    LOAD_AHEAD for (int i = thread(); i < width; i += threads) sum += term(row[i]);
    sum = team_sum(sum);
    if (lane() == 0) partial[team()] = sum;
    sync_group();
    return team_sum(lane() < teams ? partial[lane()] : 0) * inverse(width);
  }

  DEVICE void quantise(int row, int first, const float (&v)[4]) const {
    // Compared as integers, a NaN is the largest magnitude. It then spreads through the scale.
    uint32_t top = 0;
    const auto keep = [&](uint32_t bits) INLINED { top = bits > top ? bits : top; };
    UNROLL for (int j = 0; j < 4; j++) keep(to_bits(magnitude(v[j])));
    UNROLL for (int mask = 1; mask < 8; mask *= 2) keep(lane_xor(top, mask));
    const float scale = from_bits(top) / 127, factor = scale > 1e-36f ? 1 / scale : 0;
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    uint32_t word = 0;
    UNROLL for (int j = 0; j < 4; j++) word |= (to_bits(v[j] * factor + 12582912.f) & 255) << 8 * j;
    const float sum = span_sum<8>(dot4(word, 0x01010101, 0));
    const int runs = padded / 32, run = first / 32, w = first / 4 % 8;
    if (run >= runs) return;
    bytes[((2 * row + w / 4) * runs + run) * 4 + w % 4] = word;
    if (w == 0) scales[row * runs + run] = Float2{scale, scale * sum};
  }

  BODY {
    GROUP_ARRAY(float, partial, 2 * teams);
    const int groups = pieces(padded, 4 * threads), row = group() / groups;
    const int first = 4 * (group() % groups * threads + thread());
    const float *x = in + row * width;
    float v[4], gains[4];
    UNROLL for (int j = 0; j < 4; j++) {
      const int i = least(first + j, width - 1);
      v[j] = x[i];
      gains[j] = gain ? gain[i] : 1;
    }
    float mean = 0, scale = 1;
    if (bias) mean = mean_of(x, partial + teams, [](float v) INLINED { return v; });
    if (gain) scale = inverse_root(mean_of(x, partial, [=](float v) INLINED { return (v - mean) * (v - mean); }) + epsilon);
    UNROLL for (int j = 0; j < 4; j++) {
      const int i = first + j;
      v[j] = i < width ? (v[j] - mean) * scale * gains[j] + (bias ? bias[i] : 0) : 0;
      if (floats && i < padded) floats[row * padded + i] = v[j];
    }
    if (bytes) quantise(row, first, v);
  }
};
EXPORT(prepare, Prepare, 64)
