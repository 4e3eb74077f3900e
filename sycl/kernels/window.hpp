// The inner loop of every product of a few tokens: `span` lanes stride along two rows of weights, reading each once.
#pragma once
#include "product.hpp"

// Rows as `Forms` stores them.
struct Inputs {
  const Float4 *floats;
  const Quad *bytes;
  const Float2 *scales;
  int runs;
};

// Two rows of one type and length, of which the inputs meet the runs from `first_run` on.
struct Pair {
  int type, runs, first_run;
  const uint32_t *book;
  uint8_t *matrices[2];
  int rows[2];

  template <class Types, class Weights> DEVICE void unpack(Weights (&w)[2], int i) const {
    Types::pick(type, [&](auto t) INLINED {
      using Type = decltype(t);
      // Otherwise the compiler works out every type's addresses ahead of the loop, and spills them.
      const int length = Types::count > 1 ? pinned(runs) : runs;
      UNROLL for (int r = 0; r < 2; r++) w[r] = Type::unpack(row_of<Type>(matrices[r], length, rows[r], book), i);
    });
  }
};

// The tokens from `first` on. A short window repeats the last one, which spares the loop its branches.
struct Consecutive {
  int first, end;
  DEVICE bool has(int) const { return true; }
  DEVICE int row(int t) const { return least(first + t, end - 1); }
};

// With `per_type`, each type gets a copy of the loop, whose loads can then run ahead where any do. Otherwise the
// type is chosen inside the loop, which keeps the code small however many types there are.
template <int width, int span, bool per_type> struct Window {
  float sums[2 * width] = {};  // 2t + r is for token t and row r

  template <class Types, class Loop> static DEVICE void for_type(int type, Loop loop) {
    if constexpr (per_type && loads_run_ahead) {
      Types::with(type, [&](auto t) INLINED { loop(TypeList<decltype(t)>{}); });
    } else if (Types::has(type)) {
      loop(Types{});
    }
  }

  // Lanes past the end of the row repeat its last weights, so that all stay in step.
  template <class Types, bool two_scales, class Tokens> DEVICE void add_quantised(const Pair &pair, const Inputs &x, Tokens tokens) {
    for_type<Types>(pair.type, [&](auto types) INLINED {
      LOAD_NEXT for (int next = 0; next < x.runs; next += span) {
        const int wanted = next + (lane() & (span - 1)), i = least(wanted, x.runs - 1);
        Run w[2];
        pair.unpack<decltype(types)>(w, pair.first_run + i);
        if (wanted >= x.runs) w[0].scale = w[0].extra = w[1].scale = w[1].extra = 0;
        UNROLL for (int t = 0; t < width; t++) {
          if (!tokens.has(t)) continue;
          const int at = tokens.row(t) * x.runs;
          const Quad low = x.bytes[2 * at + i], high = x.bytes[2 * at + x.runs + i];
          const Float2 scale = x.scales[at + i];
          UNROLL for (int r = 0; r < 2; r++) add_run<two_scales>(sums[2 * t + r], w[r], low, high, scale);
        }
      }
    });
  }

  template <class Tokens> DEVICE void add_floats(const Pair &pair, const Inputs &x, Tokens tokens) {
    for_type<FloatTypes>(pair.type, [&](auto types) INLINED {
      LOAD_AHEAD for (int next = 0; next < 4 * x.runs; next += span) {
        const int wanted = next + (lane() & (span - 1)), i = least(wanted, 4 * x.runs - 1);
        const float counted = wanted < 4 * x.runs;
        Float8 w[2];
        pair.unpack<decltype(types)>(w, 4 * pair.first_run + i);
        UNROLL for (int t = 0; t < width; t++) {
          if (!tokens.has(t)) continue;
          const int at = tokens.row(t) * 8 * x.runs + 2 * i;
          const Float8 values = join(x.floats[at], x.floats[at + 1]);
          UNROLL for (int r = 0; r < 2; r++) sums[2 * t + r] += counted * dot(w[r], values);
        }
      }
    });
  }

  template <class Tokens> DEVICE void add(const Pair &pair, const Inputs &x, Tokens tokens) {
    add_quantised<OneScaleTypes, false>(pair, x, tokens);
    add_quantised<TwoScaleTypes, true>(pair, x, tokens);
    add_floats(pair, x, tokens);
  }

  // A token's product with the first row in even lanes, and with the second in odd ones.
  DEVICE float total(int t) const {
    const float both[2] = {sums[2 * t], sums[2 * t + 1]};
    return fold<span>(both);
  }
};
