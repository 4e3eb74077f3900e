// The weight types.
#pragma once
#include "types_coded.hpp"
#include "types_linear.hpp"

// Floats stay in order, padded with zeros to whole runs. Their `unpack` reads weights 8i to 8i+7.
struct F32 {
  static constexpr int id = 0, bytes_per_256 = 1024;
  static DEVICE Float8 unpack(Row row, int i) { return join(row.plane<Float4>(0)[2 * i], row.plane<Float4>(0)[2 * i + 1]); }
};

struct F16 {
  static constexpr int id = 1, bytes_per_256 = 512;
  static DEVICE Float8 unpack(Row row, int i) { return from_halves(row.plane<Quad>(0)[i]); }
};

struct BF16 {
  static constexpr int id = 30, bytes_per_256 = 512;
  static DEVICE Float8 unpack(Row row, int i) {
    const Quad pairs = row.plane<Quad>(0)[i];
    Float8 out;
    UNROLL for (int j = 0; j < 8; j++) out.at[j] = from_bits(j % 2 ? pairs[j / 2] & 0xffff0000 : pairs[j / 2] << 16);
    return out;
  }
};

// Turns a type's GGUF number into a call of use(Type{}).
template <class First, class... Rest> struct TypeList {
  static constexpr int count = 1 + sizeof...(Rest);
  static DEVICE bool has(int id) { return ((id == First::id) || ... || (id == Rest::id)); }
  // For a number known to be in the list.
  template <class Use> static DEVICE void pick(int id, Use use) {
    if constexpr (sizeof...(Rest) == 0) {
      use(First{});
    } else if (id == First::id) {
      use(First{});
    } else {
      TypeList<Rest...>::pick(id, use);
    }
  }
  template <class Use> static DEVICE void with(int id, Use use) {
    if (has(id)) pick(id, use);
  }
};

using FloatTypes = TypeList<F32, F16, BF16>;
using OneScaleTypes = TypeList<Q8_0, WithMinimum<false>, WithMinimum<true>, Q2_0, IQ4_NL, IQ4_XS, IQ3_S, IQ3_XXS, IQ2_XXS, Q5_1, Q5_0, Q4_0>;
using TwoScaleTypes = TypeList<Q6_K, IQ2_S, IQ2_XS, Q3_K, IQ1_M>;
using CodedTypes = TypeList<IQ4_NL, IQ4_XS, IQ3_S, IQ3_XXS, IQ2_S, IQ2_XS, IQ2_XXS, IQ1_M>;

template <class... A, class... B> TypeList<A..., B...> both(TypeList<A...>, TypeList<B...>);
using QuantisedTypes = decltype(both(OneScaleTypes{}, TwoScaleTypes{}));

// `books` has this many words for each GGUF number from the first coded type's on.
constexpr int most_book_words = 2048;

DEVICE const uint32_t *book_of(const uint32_t *books, int type) { return books + (type - IQ2_XXS::id) * most_book_words; }

// Copies a type's book, if it has one, to group memory, where scattered reads cost least. A barrier must follow.
template <int threads> DEVICE void stage_book(uint32_t *book, const uint32_t *books, int type) {
  int words = 0;
  CodedTypes::with(type, [&](auto t) INLINED { words = decltype(t)::book_words; });
  const Quad *quads = reinterpret_cast<const Quad *>(book_of(books, type));
  LOAD_AHEAD for (int i = thread(); i < words / 4; i += threads) {
    const Quad quad = quads[i];
    UNROLL for (int j = 0; j < 4; j++) book[4 * i + j] = quad[j];
  }
}
