// Rows of tokens as the matrix units take them: in float16, and padded with zeros to whole stages.
#pragma once
#include "span.hpp"

constexpr int stage_values = 128;

// The order of a stage's columns. Where matrix units meet them in a fixed one, each quad has a pair of values for each
// of the four lanes that share a row of weights. Those take a run each, or read floats side by side.
enum Order { natural, by_runs, side_by_side };

// Stores values i to i+3.
DEVICE void store_halves(Duo *halves, int i, int order, Float4 v) {
  const Duo pairs = four_halves(v);
  if (!loads_run_ahead || order == natural) {
    halves[i >> 2] = pairs;
    return;
  }
  const int low = i >> 3 & 3, high = i >> 5 & 3, quad = 4 * (order == by_runs ? low : high) + (i >> 2 & 1);
  uint32_t *to = reinterpret_cast<uint32_t *>(halves) + (i >> 7 << 6) + 4 * quad + (order == by_runs ? high : low);
  to[0] = pairs[0];
  to[8] = pairs[1];
}

// A kernel may write its results in this form for the product after it, instead of as floats. It sees no whole row to
// scale by, so all are divided by the same number, which leaves room for values up to a million.
constexpr float handed_over_factor = 16;
#define HAND_OVER_ARGUMENTS \
  Duo *next_halves;         \
  int next_order;

template <class Kernel> DEVICE void hand_over(const Kernel &k, int i, Float4 v) {
  store_halves(k.next_halves, i, k.next_order, four([&](int j) INLINED { return v[j] * (1 / handed_over_factor); }));
}
