// The inner loop of every product of a few tokens: `span` lanes stride along two rows of weights, reading each once.
#pragma once
#include "product.hpp"

// Rows as `Forms` stores them.
struct Inputs {
  const Float4 *floats;
  const Quad *bytes;
  const Float2 *scales;
  int runs;
  // In group memory, a row's even Float4s come before its odd ones, so that neighbouring lanes read neighbouring banks.
  bool dealt = false;

  static DEVICE int deal(int runs, int row, int i) { return 8 * runs * row + i % 2 * 4 * runs + i / 2; }
  DEVICE Float8 eight(int row, int i) const {
    const int at = 8 * runs * row + (dealt ? i : 2 * i);
    return join(floats[at], floats[at + (dealt ? 4 * runs : 1)]);
  }
};

// Two rows of one type and length, of which the inputs meet the runs from `first_run` on.
struct Pair {
  int type, runs, first_run;
  const uint32_t *book;
  uint8_t *matrices[2];
  int rows[2];

  // Keeps the compiler from working out every type's addresses beforehand, and spilling them.
  DEVICE Pair here() const { return {type, pinned(runs), first_run, book, {matrices[0], matrices[1]}, {rows[0], rows[1]}}; }

  template <class Types, class Weights> DEVICE void unpack(Weights (&w)[2], int i) const {
    Types::pick(type, [&](auto t) INLINED {
      using Type = decltype(t);
      const int length = Types::count > 1 ? here().runs : runs;
      const auto row = [&](int r) INLINED { return row_of<Type>(matrices[r], length, rows[r], book); };
      if constexpr (!std::is_same_v<Weights, Run>) {
        UNROLL for (int r = 0; r < 2; r++) w[r] = Type::unpack(row(r), i);
      } else if constexpr (runs_in_load<Type> == 1) {
        UNROLL for (int r = 0; r < 2; r++) w[r] = read_run<Type>(row(r), i);
      } else {
        read_runs<Type>(w, row(0), row(1), i);
      }
    });
  }
};

// The tokens from `first` on. A short window repeats the last one, which spares the loop its branches.
// Where loads run ahead, the widest window leaves out up to three instead.
struct Consecutive {
  int first, end;
  DEVICE bool has(int t) const { return !loads_run_ahead || t <= most_tokens / 2 || first + t < end; }
  DEVICE int row(int t) const { return least(first + t, end - 1); }
};

// `span` is a power of two.
template <int width> struct Window {
  int span;
  float sums[2 * width] = {};  // 2t + r is for token t and row r

  // Where loads run ahead, each type gets a copy of the loop. Elsewhere the type is chosen inside the loop, which
  // keeps the code small however many types there are.
  template <class Types, class Loop> static DEVICE void for_type(const Pair &pair, Loop loop) {
    if constexpr (loads_run_ahead) {
      Types::with(pair.type, [&](auto t) INLINED { loop(TypeList<decltype(t)>{}, pair.here()); });
    } else if (Types::has(pair.type)) {
      loop(Types{}, pair);
    }
  }

  // Calls step(i, counted) for the lane's pieces of a row. Where all lanes must stay in step, those past the end
  // repeat the last piece, which is not counted.
  template <int at_once, class Step> DEVICE void along(int count, Step step) const {
    const int part = lane() & (span - 1);
    if constexpr (!loads_run_ahead) {
      NO_UNROLL for (int next = 0; next < count; next += span) step(least(next + part, count - 1), next + part < count);
    } else {
      int i = part;
      if constexpr (at_once > 1) {
        NO_UNROLL for (; i + (at_once - 1) * span < count; i += at_once * span) {
          UNROLL for (int j = 0; j < at_once; j++) step(i + j * span, true);
        }
      }
      NO_UNROLL for (; i < count; i += span) step(i, true);
    }
  }

  template <class Types, bool two_scales, int at_once, class Tokens> DEVICE void add_quantised(const Pair &any, const Inputs &x, Tokens tokens) {
    for_type<Types>(any, [&](auto types, const Pair &pair) INLINED {
      along<at_once>(x.runs, [&](int i, bool counted) INLINED {
        Run w[2];
        pair.unpack<decltype(types)>(w, pair.first_run + i);
        if (!counted) w[0].scale = w[0].extra = w[1].scale = w[1].extra = 0;
        UNROLL for (int t = 0; t < width; t++) {
          if (!tokens.has(t)) continue;
          const int at = tokens.row(t) * x.runs;
          const Quad low = x.bytes[2 * at + i], high = x.bytes[2 * at + x.runs + i];
          const Float2 scale = x.scales[at + i];
          UNROLL for (int r = 0; r < 2; r++) add_run<two_scales>(sums[2 * t + r], w[r], low, high, scale);
        }
      });
    });
  }

  template <class Tokens> DEVICE void add_eights(const Float8 (&w)[2], const Inputs &x, Tokens tokens, int i, float counted) {
    UNROLL for (int t = 0; t < width; t++) {
      if (!tokens.has(t)) continue;
      const Float8 values = x.eight(tokens.row(t), i);
      UNROLL for (int r = 0; r < 2; r++) sums[2 * t + r] += counted * dot(w[r], values);
    }
  }

  template <int at_once, class Tokens> DEVICE void add_floats(const Pair &any, const Inputs &x, Tokens tokens) {
    for_type<FloatTypes>(any, [&](auto types, const Pair &pair) INLINED {
      along<at_once>(4 * x.runs, [&](int i, bool counted) INLINED {
        Float8 w[2];
        pair.unpack<decltype(types)>(w, 4 * pair.first_run + i);
        add_eights(w, x, tokens, i, counted);
      });
    });
  }

  // Where loads run ahead, those of so many steps are made together.
  template <int runs_at_once, int eights_at_once, class Tokens> DEVICE void add(const Pair &pair, const Inputs &x, Tokens tokens) {
    add_quantised<OneScaleTypes, false, runs_at_once>(pair, x, tokens);
    add_quantised<TwoScaleTypes, true, runs_at_once>(pair, x, tokens);
    add_floats<eights_at_once>(pair, x, tokens);
  }

  // A token's product with the first row in even lanes, and with the second in odd ones.
  template <int known_span> DEVICE float total(int t) const {
    const float both[2] = {sums[2 * t], sums[2 * t + 1]};
    return fold<known_span>(both);
  }
};
