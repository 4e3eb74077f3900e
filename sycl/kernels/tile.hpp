// Products of many tokens. A group takes 64 tokens and 4*lanes rows, and passes both through group memory.
//
// A team takes 8 of the tokens and each of its lanes `lane_rows` of the rows. So every read of group memory is
// either the same quad for all lanes, which an Arc holds in one register, or neighbouring quads.
// Weights are unpacked on their way in, which makes the inner loops the same for every type.
#pragma once
#include "product.hpp"

constexpr int tile_tokens = 64, tile_rows = 4 * lanes;

// Up to a tile of the choices that `experts_sort` has put in order, all of one expert.
struct Batch {
  uint64_t place;
  int first, count;
};

// A routed launch has one product, whose weights lie `offset` bytes into each batch's place. It has a row of results
// for each choice, and a row of inputs for each `choices_per_input`.
#define TILE_ARGUMENTS           \
  PRODUCT_ARGUMENTS              \
  const Batch *batches;          \
  const int *order;              \
  int offset, choices_per_input; \
  int first_group;

template <int lane_rows, bool routed> struct Tile {
  static constexpr int threads = 8 * tile_rows / lane_rows;
  Product product;
  const int *order;
  int first_token, first_row, tokens;
  float sums[lane_rows][8];

  template <class Kernel> DEVICE explicit Tile(const Kernel &k) : order(k.order), sums{} {
    const int across = pieces(k.tokens, tile_tokens), at = k.first_group + group();
    int block = at / across;
    if constexpr (routed) {
      const Batch &batch = k.batches[at % across];
      product = {at_address(batch.place) + k.offset, nullptr, nullptr, k.out0, k.rows0, k.out_width0, k.mode0};
      first_token = batch.first;
      tokens = batch.count;
    } else {
      product = find_product(k, tile_rows, block);
      first_token = at % across * tile_tokens;
      tokens = k.tokens - first_token;
    }
    first_row = block * tile_rows;
  }

  // The rows of results and of inputs for one of the tile's tokens. Tiles at the edge repeat the last token.
  DEVICE int output(int token) const {
    const int at = first_token + least(token, tokens - 1);
    return !routed ? at : empty() ? 0 : order[at];
  }
  template <class Kernel> DEVICE int input(const Kernel &k, int token) const { return routed ? output(token) / k.choices_per_input : output(token); }

  // Many batches are empty, and most are short.
  DEVICE bool empty() const { return routed && tokens <= 0; }
  DEVICE bool team_has_work() const { return !routed || my_tokens() < tokens; }

  // Where in the tile this thread's tokens start, and where its row r is.
  static DEVICE int my_tokens() { return team() % 8 * 8; }
  static DEVICE int my_row(int r) { return (team() / 8 * lane_rows + r) * lanes + lane(); }

  // Unpacks part i of one of the tile's rows. Tiles at the edge repeat the last row.
  template <class Types, class Weights> DEVICE Weights unpack(const uint32_t *books, int runs, int row, int i) const {
    const int at = least(first_row + row, product.rows - 1);
    Weights weights;
    Types::pick(product.type(), [&](auto t) INLINED {
      using Type = decltype(t);
      // Otherwise the compiler works out every type's addresses ahead of the choice, and spills them.
      const Row from = row_of<Type>(product.weights, pinned(runs), at, book_of(books, Type::id));
      if constexpr (std::is_same_v<Weights, Run>) {
        weights = read_run<Type>(from, i);
      } else {
        weights = Type::unpack(from, i);
      }
    });
    return weights;
  }

  // Selecting each token's sums keeps them in registers without a copy of the activations for each.
  DEVICE void store() const {
    const int first = my_tokens();
    NO_UNROLL for (int token = first; token < least(first + 8, tokens); token++) {
      UNROLL for (int r = 0; r < lane_rows; r++) {
        float sum = sums[r][0];
        UNROLL for (int t = 1; t < 8; t++) sum = token == first + t ? sums[r][t] : sum;
        if (first_row + my_row(r) < product.rows) product.store(output(token), first_row + my_row(r), sum);
      }
    }
  }
};
