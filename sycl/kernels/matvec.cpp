// Products of a window of up to `width` tokens, reading each weight once.
//
// A team takes two rows, its lanes striding along them. They are neighbours or, when
// `up` is given, the same row of the first product and of `up`, which give silu(first) * up.
#include "window.hpp"

template <int width> struct MatVec {
  PRODUCT_ARGUMENTS
  uint8_t *up;
  int first_group;
  static constexpr int threads = 128, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(uint32_t, book, most_book_words);
    // Windows over the same weights are neighbours, so that all but one find them in the cache.
    const int windows = width < 8 ? 1 : pieces(tokens, width), at = first_group + group();
    const int first = at % windows * width;
    const int team_rows = up ? 1 : 2;
    int block = at / windows;
    const Product p = find_product(*this, teams * team_rows, block);
    if (CodedTypes::has(p.type())) {  // the same for the whole group
      stage_book<threads>(book, books, p.type());
      sync_group();
    }
    const int row = (block * teams + team()) * team_rows;
    if (row >= p.rows) return;

    const Pair pair = {p.type(), runs, 0, book, {p.weights, up ? up : p.weights}, {row, up ? row : least(row + 1, p.rows - 1)}};
    // One token's loop is short and waits on memory.
    Window<width, lanes, width == 1> window;
    window.add(pair, Inputs{floats, bytes, scales, runs}, Consecutive{first, tokens});
    float sum = fold<lanes>(window.sums);
    const int token = first + lane() / 2, r = lane() % 2;
    if (up) sum = silu(sum) * lane_xor(sum, 1);
    if (lane() < 2 * width && token < tokens && (up ? r == 0 : row + r < p.rows)) p.store(token, row + r, sum);
  }
};
EXPORT(matvec_1, MatVec<1>, 128)
EXPORT(matvec_2, MatVec<2>, 80)
EXPORT(matvec_4, MatVec<4>, 96)
EXPORT(matvec_8, MatVec<8>, 128)
