// What the attention kernels share.
//
// `attention_turn` gathers the queries that read one KV head into a list, [KV head][row][head of the group],
// so that the others can load a key once for several of them. It scales them for exponentials of base 2.
#pragma once
#include "maths.hpp"

// A score so low that its weight is zero. Unlike infinity, it can be subtracted from itself.
constexpr float unseen = -1e30f;

#define ATTENTION_ARGUMENTS                        \
  const int *start; /* null when nothing is masked */ \
  int rows, kv_heads, ratio, size, cells;

// How many cells query number `query` of a list sees.
template <class Kernel> DEVICE int cells_seen(const Kernel &k, int query) {
  return k.start ? least(*k.start + query / k.ratio + 1, k.cells) : k.rows;
}

// Which head of the output, counting through all its rows, a query in a list is for.
template <class Kernel> DEVICE int head_of(const Kernel &k, int kv_head, int query) {
  return query + (query / k.ratio * (k.kv_heads - 1) + kv_head) * k.ratio;
}

// Writes value i of a head, through its gate if `gated` points at the rows of Q.
template <class Kernel> DEVICE void store_result(const Kernel &k, int head, int i, float v) {
  k.out[head * k.size + i] = k.gated ? v * sigmoid(k.gated[(2 * head + 1) * k.size + i]) : v;
}

// Decoding cuts the cells into at most `splits` stretches of this length, whatever the context has grown to.
template <class Kernel> DEVICE int split_length(const Kernel &k) {
  return 32 * pieces(cells_seen(k, k.rows * k.ratio - 1), 32 * k.splits);
}
