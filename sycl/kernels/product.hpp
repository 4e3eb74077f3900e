// What the matrix-vector and tiled products share: their arguments and their last step.
#pragma once
#include "reader.hpp"

enum Activation { identity, gelu_tanh, gelu_erf, swish };
enum Combine { replace, add, multiply };

DEVICE float activate(int activation, float v) {
  if (activation == identity) return v;
  if (activation != gelu_erf) return v * sigmoid(activation == swish ? v : v * (1.59576912f + 0.0713548163f * v * v));
  // The normal distribution's tail to 1e-7, by Abramowitz and Stegun's formula 26.2.17.
  const float t = inverse(1 + 0.2316419f * magnitude(v));
  const float series = t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  const float tail = 0.39894228f * exponential(-0.5f * v * v) * series;
  return v * (v < 0 ? tail : 1 - tail);
}

struct Product {
  uint8_t *weights;
  const float *bias, *gate;
  float *out;
  int rows, out_width;
  int mode;  // a byte each for the weight type, the Activation and the Combine

  DEVICE int type() const { return mode & 255; }

  DEVICE void store(int token, int row, float sum) const {
    float &result = out[token * out_width + row];
    float v = activate(mode >> 8 & 255, bias ? sum + bias[row] : sum);
    if (gate) v *= sigmoid(gate[token]);
    result = mode >> 16 == replace ? v : mode >> 16 == add ? result + v : result * v;
  }
};

// One launch computes up to five products of the rows that `prepare` wrote. They are spelt out because
// pointers inside a struct argument are slow on an Arc. An unused one has no rows.
#define PRODUCT_ARGUMENT(n) \
  uint8_t *weights##n;      \
  const float *bias##n;     \
  const float *gate##n;     \
  float *out##n;            \
  int rows##n, out_width##n, mode##n;
#define PRODUCT_ARGUMENTS  \
  PRODUCT_ARGUMENT(0)      \
  PRODUCT_ARGUMENT(1)      \
  PRODUCT_ARGUMENT(2)      \
  PRODUCT_ARGUMENT(3)      \
  PRODUCT_ARGUMENT(4)      \
  const uint32_t *books;   \
  const Float4 *floats;    \
  const Quad *bytes;       \
  const Float2 *scales;    \
  int tokens, runs;
#define PRODUCT(k, n) Product{k.weights##n, k.bias##n, k.gate##n, k.out##n, k.rows##n, k.out_width##n, k.mode##n}

// Cuts the products into blocks of rows and returns the one that `block` falls in, leaving in `block`
// its number within that product. Past the end, that is a block beyond the last product's rows.
template <class Kernel> DEVICE Product find_product(const Kernel &k, int block_rows, int &block) {
  const int a = pieces(k.rows0, block_rows), b = a + pieces(k.rows1, block_rows), c = b + pieces(k.rows2, block_rows);
  const int d = c + pieces(k.rows3, block_rows), at = block;
  block -= at < a ? 0 : at < b ? a : at < c ? b : at < d ? c : d;
  if (at < a) return PRODUCT(k, 0);
  if (at < b) return PRODUCT(k, 1);
  if (at < c) return PRODUCT(k, 2);
  if (at < d) return PRODUCT(k, 3);
  return PRODUCT(k, 4);
}

DEVICE int dot16(Quad a, Quad b, int sum) {
  UNROLL for (int i = 0; i < 4; i++) sum = dot4(a[i], b[i], sum);
  return sum;
}

// Adds to sum the product of a run of weights and a run of a prepared row.
template <bool two_scales> DEVICE void add_run(float &sum, const Run &w, Quad low, Quad high, Float2 scale) {
  if constexpr (two_scales) {
    sum += scale[0] * (w.scale * dot16(w.low, low, 0) + w.extra * dot16(w.high, high, 0));
  } else {
    sum += scale[0] * w.scale * dot16(w.high, high, dot16(w.low, low, 0));
    sum += scale[1] * w.extra;
  }
}
