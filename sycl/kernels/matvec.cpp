// Products of a window of up to `width` tokens, reading each weight once.
//
// A team takes two rows, its lanes striding along them, and needs no barrier. They are neighbours or, when
// `up` is given, the same row of the first product and of `up`, which give silu(first) * up.
#include "product.hpp"

template <int width> struct MatVec {
  PRODUCT_ARGUMENTS
  uint8_t *up;
  int first_group;
  static constexpr int threads = 128, teams = threads / lanes;

  struct Pair {
    int type;
    uint8_t *matrices[2];
    int rows[2];
  };

  template <class Types, class Weights> DEVICE void unpack(Weights (&w)[2], const Pair &pair, int i) const {
    Types::pick(pair.type, [&](auto t) INLINED {
      using Type = decltype(t);
      UNROLL for (int r = 0; r < 2; r++) w[r] = Type::unpack(row_of<Type>(pair.matrices[r], runs, pair.rows[r]), i);
    });
  }

  // sums[2t + r] is for token t and row r. A short window repeats its last token, and lanes past the end
  // of the row repeat its last weights, so that all lanes stay in step.
  template <class Types, bool two_scales> DEVICE void sum_quantised(float (&sums)[2 * width], const Pair &pair, int first) const {
    LOAD_NEXT for (int next = 0; next < runs; next += lanes) {
      const int i = least(next + lane(), runs - 1);
      Run w[2];
      unpack<Types>(w, pair, i);
      if (next + lane() >= runs) w[0].scale = w[0].extra = w[1].scale = w[1].extra = 0;
      UNROLL for (int t = 0; t < width; t++) {
        const int at = least(first + t, tokens - 1) * runs;
        const Quad low = bytes[2 * at + i], high = bytes[2 * at + runs + i];
        const Float2 scale = scales[at + i];
        UNROLL for (int r = 0; r < 2; r++) add_run<two_scales>(sums[2 * t + r], w[r], low, high, scale);
      }
    }
  }

  template <class Types> DEVICE void sum_floats(float (&sums)[2 * width], const Pair &pair, int first) const {
    LOAD_AHEAD for (int next = 0; next < 4 * runs; next += lanes) {
      const int i = least(next + lane(), 4 * runs - 1);
      const float counted = next + lane() < 4 * runs;
      Float8 w[2];
      unpack<Types>(w, pair, i);
      UNROLL for (int t = 0; t < width; t++) {
        const int at = least(first + t, tokens - 1) * 8 * runs + 2 * i;
        const Float8 x = join(floats[at], floats[at + 1]);
        UNROLL for (int r = 0; r < 2; r++) sums[2 * t + r] += counted * dot(w[r], x);
      }
    }
  }

  // One token's loop is short and waits on memory, so each type gets a copy whose loads can run ahead.
  // Wider windows choose the type inside the loop, which keeps their code small however many types there are.
  template <class Types, class Sum> static DEVICE void for_type(int type, Sum sum) {
    if constexpr (width == 1) {
      Types::with(type, [&](auto t) INLINED { sum(TypeList<decltype(t)>{}); });
    } else if (Types::has(type)) {
      sum(Types{});
    }
  }

  BODY {
    // Windows over the same weights are neighbours, so that all but one find them in the cache.
    const int windows = width < 8 ? 1 : pieces(tokens, width), at = first_group + group();
    const int first = at % windows * width;
    int block = at / windows * teams + team();
    const Product p = find_product(*this, up ? 1 : 2, block);
    const int row = up ? block : 2 * block;
    if (row >= p.rows) return;

    const Pair pair = {p.type(), {p.weights, up ? up : p.weights}, {row, up ? row : least(row + 1, p.rows - 1)}};
    float sums[2 * width] = {};
    for_type<OneScaleTypes>(pair.type, [&](auto types) INLINED { sum_quantised<decltype(types), false>(sums, pair, first); });
    for_type<TwoScaleTypes>(pair.type, [&](auto types) INLINED { sum_quantised<decltype(types), true>(sums, pair, first); });
    for_type<FloatTypes>(pair.type, [&](auto types) INLINED { sum_floats<decltype(types)>(sums, pair, first); });

    float sum = fold<lanes>(sums);
    const int token = first + lane() / 2, r = lane() % 2;
    if (up) sum = silu(sum) * lane_xor(sum, 1);
    if (lane() < 2 * width && token < tokens && (up ? r == 0 : row + r < p.rows)) p.store(token, row + r, sum);
  }
};
EXPORT(matvec_1, MatVec<1>, 128)
EXPORT(matvec_2, MatVec<2>, 80)
EXPORT(matvec_4, MatVec<4>, 96)
EXPORT(matvec_8, MatVec<8>, 128)
