// Routed experts. A choice is a token's number times `chosen`, plus its rank among that token's experts.
// Rows that belong to choices are stored in that order, so no sum depends on how the work was grouped.
#include "group.hpp"
#include "rounding.hpp"
#include "tile.hpp"
#include "window.hpp"

#define EXPERT_ARGUMENTS   \
  const int *choices;      \
  const uint64_t *places;  \
  int tokens, chosen;
#define EXPERT_INPUTS      \
  const uint32_t *books;   \
  const Float4 *floats;    \
  const Quad *bytes;       \
  const Float2 *scales;    \
  int runs;

constexpr int most_chosen = 16;

// The tokens of a window that chose the same expert as one choice. The first of them does the work for all,
// so the others find no tokens here, and neither does a choice whose expert has no place.
template <bool rows_by_choice> struct Takers {
  uint64_t place;
  uint32_t mask, ranks;  // for each token, a bit and a nibble
  int chosen;

  template <class Kernel> DEVICE Takers(const Kernel &k, int mine) : chosen(k.chosen) {
    const int expert = k.choices[mine];
    place = k.places[expert];
    uint32_t found = 0, found_ranks = 0;
    for (uint32_t i = lane(); i < uint32_t(k.tokens * chosen); i += lanes) {
      if (k.choices[i] != expert) continue;
      const uint32_t token = i / chosen;
      found |= 1u << token | (int(i) < mine) << (most_tokens + token);
      found_ranks |= (i - token * chosen) << 4 * token;
    }
    mask = team_count(found);
    ranks = team_count(found_ranks);
    if (mask >> most_tokens || !place) mask = 0;
  }
  DEVICE bool has(int t) const { return mask >> t & 1; }
  DEVICE int choice(int t) const { return t * chosen + (ranks >> 4 * t & 15); }
  DEVICE int row(int t) const { return pinned(rows_by_choice ? choice(t) : t); }
};

// Computes silu(gate) * up for a window. A group takes one expert's rows for a whole run of the result, so it can
// round them for `experts_down` too. Half a team takes a row of each matrix; if their types differ, one after the other.
struct ExpertsUp {
  EXPERT_ARGUMENTS
  EXPERT_INPUTS
  Float4 *hidden_floats;
  Quad *hidden_bytes;
  Float2 *hidden_scales;
  int inner, gate_type, up_type, up_offset;
  static constexpr int span = lanes / 2, threads = 32 * span;

  BODY {
    GROUP_ARRAY(uint32_t, book, most_book_words);
    GROUP_ARRAY(float, products, 2 * most_tokens * 32);
    const int hidden_runs = pieces(inner, 32), run = group() % hidden_runs, passes = gate_type == up_type ? 1 : 2;
    const int part = 2 * team() + lane() / span, row = least(32 * run + part, inner - 1), r = lane() % span;
    const Takers<false> takers(*this, group() / hidden_runs);
    NO_UNROLL for (int pass = 0; pass < passes; pass++) {
      const int type = pass ? up_type : gate_type;
      if (takers.mask) stage_book<threads>(book, books, type);
      sync_group();
      if (takers.mask) {
        uint8_t *gate = at_address(takers.place);
        const Pair pair = {type, runs, 0, book, {gate + pass * up_offset, gate + (pass == passes - 1) * up_offset}, {row, row}};
        Window<most_tokens, span, false> window;
        window.add(pair, Inputs{floats, bytes, scales, runs}, takers);
        UNROLL for (int t = 0; t < most_tokens; t++) {
          if (!takers.has(t)) continue;
          const float total = window.total(t);
          if (r == pass || (r == 1 && passes == 1)) products[(r * most_tokens + t) * 32 + part] = total;
        }
      }
      sync_group();
    }
    if (takers.mask && team() < 8 * most_tokens / lanes) {
      const int at = member(), t = at / 8, i = 8 * run + at % 8;
      const Float4 hidden = four([&](int j) INLINED {
        return takers.has(t) && 4 * i + j < inner ? silu(products[4 * at + j]) * products[most_tokens * 32 + 4 * at + j] : 0;
      });
      Forms{hidden_floats, hidden_bytes, hidden_scales, hidden_runs}.store(takers.choice(t), i, hidden, takers.has(t));
    }
  }
};
EXPORT(experts_up, ExpertsUp, 128)

// Adds a window's weighted results to `out`. A group takes a few of its columns, and the teams share out the experts.
struct ExpertsDown {
  EXPERT_ARGUMENTS
  EXPERT_INPUTS
  const float *weights;
  float *out;
  int width, type, offset;
  static constexpr int teams = 16, threads = teams * lanes, span = 4, columns = 2 * lanes / span;

  BODY {
    GROUP_ARRAY(uint32_t, book, most_book_words);
    GROUP_ARRAY(float, results, most_tokens * most_chosen * columns);
    stage_book<threads>(book, books, type);
    sync_group();
    const int first = group() * columns, mine = lane() / span * 2, r = lane() % span;
    NO_UNROLL for (int choice = team(); choice < tokens * chosen; choice += teams) {
      const Takers<true> takers(*this, choice);
      if (!takers.place && r < 2) results[choice * columns + mine + r] = 0;
      if (!takers.mask) continue;
      uint8_t *down = at_address(takers.place) + offset;
      const Pair pair = {type, runs, 0, book, {down, down}, {least(first + mine, width - 1), least(first + mine + 1, width - 1)}};
      Window<most_tokens, span, false> window;
      window.add(pair, Inputs{floats, bytes, scales, runs}, takers);
      UNROLL for (int t = 0; t < most_tokens; t++) {
        if (!takers.has(t)) continue;
        const float total = window.total(t) * weights[takers.choice(t)];
        if (r < 2) results[takers.choice(t) * columns + mine + r] = total;
      }
    }
    sync_group();
    const int token = thread() / columns, column = thread() % columns;
    if (token < tokens && first + column < width) {
      float sum = out[token * width + first + column];
      for (int c = 0; c < chosen; c++) sum += results[(token * chosen + c) * columns + column];
      out[token * width + first + column] = sum;
    }
  }
};
EXPORT(experts_down, ExpertsDown, 128)

// Lists a prompt's choices in the order of their experts, and cuts each expert's into batches for the tiled products.
// A group takes one expert. Expert e, with n choices before its own, has the batches from e + n / tile_tokens on:
// that is always enough, and needs no sum over the other experts' batches. Those left over are empty.
struct ExpertsSort {
  EXPERT_ARGUMENTS
  int *order;
  Batch *batches;
  static constexpr int threads = 256, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(int, partial, 2 * teams);
    const int expert = group(), all = tokens * chosen;
    int earlier = 0, own = 0;
    LOAD_AHEAD for (int i = thread(); i < all; i += threads) {
      earlier += choices[i] < expert;
      own += choices[i] == expert;
    }
    const int first = group_count<teams>(earlier, partial).all;
    const Counted counted = group_count<teams>(own, partial + teams);
    for (int i = thread(), at = 0; at < own; i += threads) {
      if (choices[i] == expert) order[first + counted.before + at++] = i;
    }
    const uint64_t place = places[expert];
    for (int b = thread(); b <= (first + counted.all) / tile_tokens - first / tile_tokens; b += threads) {
      const int done = b * tile_tokens;
      batches[expert + first / tile_tokens + b] = {place, first + done, place ? least(counted.all - done, tile_tokens) : 0};
    }
  }
};
EXPORT(experts_sort, ExpertsSort, 64)

// Adds a prompt's weighted results to `out`. A thread takes one value.
struct ExpertsSum {
  EXPERT_ARGUMENTS
  const float *results, *weights;
  float *out;
  int width;
  static constexpr int threads = 128;

  BODY {
    const int groups = pieces(width, threads), token = group() / groups, column = group() % groups * threads + thread();
    if (column >= width) return;
    float sum = out[token * width + column];
    LOAD_AHEAD for (int choice = token * chosen; choice < (token + 1) * chosen; choice++) {
      if (places[choices[choice]]) sum += weights[choice] * results[choice * width + column];
    }
    out[token * width + column] = sum;
  }
};
EXPORT(experts_sum, ExpertsSum, 64)
