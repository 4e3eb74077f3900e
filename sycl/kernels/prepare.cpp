// Normalises rows, and writes them as floats, as bytes with a scale for each run of 32, or both.
// A group takes 1,024 values of one row, four to a thread.
#include "group.hpp"
#include "rounding.hpp"

struct Prepare {
  const float *in, *gain, *bias;
  float *floats;  // rows of `padded` values
  Quad *bytes;
  Float2 *scales;
  int width, padded;
  int streams;  // rows take turns at this many parts of the gain
  float epsilon, factor;
  static constexpr int threads = 256, teams = threads / lanes;

  template <class Term> DEVICE float mean_of(const float *row, float *partial, Term term) const {
    float sum = 0;
    LOAD_AHEAD for (int i = thread(); i < width; i += threads) sum += term(row[i]);
    return group_sum<teams>(sum, partial) * inverse(width);
  }

  BODY {
    GROUP_ARRAY(float, partial, 2 * teams);
    const int groups = pieces(padded, 4 * threads), row = group() / groups;
    const int first = 4 * (group() % groups * threads + member());
    const float *x = in + row * width;
    float v[4], gains[4];
    UNROLL for (int j = 0; j < 4; j++) {
      const int i = least(first + j, width - 1);
      v[j] = x[i];
      gains[j] = gain ? factor * gain[row % streams * width + i] : factor;
    }
    float mean = 0, scale = 1;
    if (bias) mean = mean_of(x, partial + teams, [](float v) INLINED { return v; });
    if (gain) scale = inverse_root(mean_of(x, partial, [=](float v) INLINED { return (v - mean) * (v - mean); }) + epsilon);
    UNROLL for (int j = 0; j < 4; j++) {
      const int i = first + j;
      v[j] = i < width ? (v[j] - mean) * scale * gains[j] + (bias ? bias[i] : 0) : 0;
      if (floats && i < padded) floats[row * padded + i] = v[j];
    }
    if (bytes) Forms{nullptr, bytes, scales, padded / 32}.store_bytes(row, first / 4, Float4{v[0], v[1], v[2], v[3]}, first < padded);
  }
};
EXPORT(prepare, Prepare, 64)
