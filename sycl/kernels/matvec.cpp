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

  // sums[2t + r] is for token t and row r. A short window repeats its last token.
  template <class Type> DEVICE void sum_quantised(float (&sums)[2 * width], Row a, Row b, int first) const {
    LOAD_AHEAD for (int i = lane(); i < runs; i += lanes) {
      const Run w[2] = {Type::unpack(a, i), Type::unpack(b, i)};
      UNROLL for (int t = 0; t < width; t++) {
        const int at = least(first + t, tokens - 1) * runs;
        const Quad low = bytes[2 * at + i], high = bytes[2 * at + runs + i];
        const Float2 scale = scales[at + i];
        UNROLL for (int r = 0; r < 2; r++) add_run<Type::two_scales, Type::offset>(sums[2 * t + r], w[r], low, high, scale);
      }
    }
  }

  template <class Type> DEVICE void sum_floats(float (&sums)[2 * width], Row a, Row b, int first) const {
    LOAD_AHEAD for (int i = lane(); i < 4 * runs; i += lanes) {
      const Float8 w[2] = {Type::unpack(a, i), Type::unpack(b, i)};
      UNROLL for (int t = 0; t < width; t++) {
        const int at = least(first + t, tokens - 1) * 8 * runs + 2 * i;
        const Float8 x = join(floats[at], floats[at + 1]);
        UNROLL for (int j = 0; j < 8; j++) {
          UNROLL for (int r = 0; r < 2; r++) sums[2 * t + r] += w[r].at[j] * x.at[j];
        }
      }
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

    uint8_t *other = up ? up : p.weights;
    const int other_row = up ? row : least(row + 1, p.rows - 1);
    float sums[2 * width] = {};
    QuantisedTypes::with(p.type(), [&](auto t) INLINED {
      using Type = decltype(t);
      sum_quantised<Type>(sums, row_of<Type>(p.weights, runs, row), row_of<Type>(other, runs, other_row), first);
    });
    FloatTypes::with(p.type(), [&](auto t) INLINED {
      using Type = decltype(t);
      sum_floats<Type>(sums, row_of<Type>(p.weights, runs, row), row_of<Type>(other, runs, other_row), first);
    });

    float sum = fold<lanes>(sums);
    const int token = first + lane() / 2, r = lane() % 2;
    if (up) sum = silu(sum) * lane_xor(sum, 1);
    if (lane() < 2 * width && token < tokens && (up ? r == 0 : row + r < p.rows)) p.store(token, row + r, sum);
  }
};
EXPORT(matvec_1, MatVec<1>)
EXPORT(matvec_2, MatVec<2>)
EXPORT(matvec_4, MatVec<4>)
EXPORT(matvec_8, MatVec<8>)
