// What the attention kernels share.
//
// `attention_turn` gathers the queries that read one KV head into a list, [KV head][row][head of the group],
// so that the others can load a key once for several of them. It scales them for exponentials of base 2.
#pragma once
#include "maths.hpp"

// A score so low that its weight is zero. Unlike infinity, it can be subtracted from itself.
constexpr float unseen = -1e30f;

// With an indexer, each row attends to the cells that `index_select` has listed for it, and counts cells along that list.
#define ATTENTION_ARGUMENTS                           \
  const int *start; /* null when nothing is masked */ \
  const int *lists; /* null without an indexer */     \
  int rows, kv_heads, ratio, size, cells, index_block, index_budget, list_pitch;

// How many cells query number `query` of a list sees.
template <class Kernel> DEVICE int cells_seen(const Kernel &k, int query) {
  const int seen = k.start ? least(*k.start + query / k.ratio + 1, k.cells) : k.rows;
  return k.lists ? least(seen, k.index_budget * k.index_block + seen % k.index_block) : seen;
}

// The queries that a group takes together. With an indexer they are all of one row.
struct QueryBlock {
  int first, count;

  template <class Kernel> static DEVICE int per_kv_head(const Kernel &k, int most) {
    return k.lists ? k.rows * pieces(k.ratio, most) : pieces(k.rows * k.ratio, most);
  }
  template <class Kernel> DEVICE QueryBlock(const Kernel &k, int most, int number) {
    const int shared = k.lists ? k.ratio : k.rows * k.ratio, blocks = pieces(shared, most), whole = number / unsigned(blocks);
    const int before = (number - whole * blocks) * most;
    first = whole * shared + before;
    count = least(most, shared - before);
  }
  DEVICE int query(int i) const { return first + least(i, count - 1); }
};

// Some of the cells that a block of queries sees. Those past `length` repeat the last one, because the cache may hold anything there.
struct Stretch {
  const int *list;
  int head_start, first, length;

  template <class Kernel>
  DEVICE Stretch(const Kernel &k, int kv_head, QueryBlock queries, int first, int length)
      : list(k.lists ? k.lists + queries.first / k.ratio * k.list_pitch : nullptr), head_start(kv_head * k.cells), first(first), length(length) {}
  // Where cell i of the stretch is in the cache.
  DEVICE int operator[](int i) const {
    const int at = first + least(i, length - 1);
    return head_start + (list ? list[at] : at);
  }
};

// Keys or values in the cache, as halves or as bytes with a scale for each run of 32.
#define CACHE_ARGUMENTS      \
  const Quad *keys, *values; \
  const uint16_t *key_scales, *value_scales;

template <bool bytes> struct Plane {
  const Quad *data;
  const uint16_t *scales;
  int size;

  template <class T> DEVICE T at(int i) const { return reinterpret_cast<const T *>(data)[i]; }
  DEVICE float scale(int cell, int run) const { return from_half(scales[cell * pieces(size, 32) + run]); }
  // Values 8i to 8i+7 of a cell.
  DEVICE Float8 eight(int cell, int i) const {
    if (!bytes) return from_halves(data[cell * (size >> 3) + i]);
    const Duo words = at<Duo>(cell * (size >> 3) + i);
    const float factor = scale(cell, i >> 2);
    Float8 out;
    UNROLL for (int j = 0; j < 8; j++) out.at[j] = factor * signed_byte(words[j / 4], j % 4);
    return out;
  }
  // Values 2i and 2i+1.
  DEVICE Float2 two(int cell, int i) const {
    const uint32_t word = bytes ? at<uint16_t>(cell * (size >> 1) + i) : at<uint32_t>(cell * (size >> 1) + i);
    if (!bytes) return Float2{from_half(word), from_half(word >> 16)};
    const float factor = scale(cell, i >> 4);
    return Float2{factor * signed_byte(word, 0), factor * signed_byte(word, 1)};
  }
};

// Gives each form a copy of the code that `use` has for it, so that its loops have no branches.
template <class Use> DEVICE void with_plane(const Quad *data, const uint16_t *scales, int size, Use use) {
  if (scales) {
    use(Plane<true>{data, scales, pinned(size)});
  } else {
    use(Plane<false>{data, scales, pinned(size)});
  }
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
  return 32 * pieces(k.start ? least(*k.start + k.rows, k.lists ? k.list_pitch : k.cells) : k.rows, 32 * k.splits);
}
