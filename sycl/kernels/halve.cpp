// Normalises rows and rounds them to float16 for the matrix units.
#include "group.hpp"
#include "halved.hpp"
#include "streams.hpp"

// Calls use(first column, values) for a thread's share of a row. Several loads are under way at a time.
template <int sharing, class Load, class Use> DEVICE void through_row(int width, Load load, Use use) {
  constexpr int at_once = loads_run_ahead ? 3 : 1, step = 4 * sharing;
  NO_UNROLL for (int first = 4 * (member() % sharing); first < width; first += at_once * step) {
    Float4 v[at_once];
    UNROLL for (int u = 0; u < at_once; u++) v[u] = first + u * step < width ? load(first + u * step) : Float4{};
    UNROLL for (int u = 0; u < at_once; u++) {
      if (first + u * step < width) use(first + u * step, v[u]);
    }
  }
}

// A group takes a row, or for narrow rows a team does. A norm keeps a row within float16's range. Without one,
// a power of two brings its largest value to about 2^14, and `factors` has what undoes that.
template <bool narrow> struct Halve {
  const float *in, *gain, *bias;
  Duo *halves;
  float *factors;
  int rows, width;
  int precise;  // each row is followed by what its rounding left over
  int order;
  float epsilon;
  static constexpr int threads = 256, teams = threads / lanes, sharing = narrow ? lanes : threads;

  static DEVICE float row_sum(float v, float *partial) { return narrow ? team_sum(v) : group_sum<teams>(v, partial); }

  BODY {
    GROUP_ARRAY(float, partial, 2 * teams);
    const int row = narrow ? group() * teams + team() : group(), padded = pieces(width, stage_values) * stage_values;
    if (narrow && row >= rows) return;
    const auto load = [&](int i) INLINED { return Span(width - i, width, in).load(in + row * width + i); };
    float sum = 0, squares = 0;
    if (bias) through_row<sharing>(width, load, [&](int, Float4 v) INLINED { sum += v[0] + v[1] + v[2] + v[3]; });
    const float mean = bias ? row_sum(sum, partial) * inverse(width) : 0;
    through_row<sharing>(width, load, [&](int i, Float4 v) INLINED {
      UNROLL for (int j = 0; j < 4; j++) {
        const float x = i + j < width ? v[j] - mean : 0;
        squares = gain ? squares + x * x : larger(squares, magnitude(x));
      }
    });
    // The threads' largest values add up to a bound that wastes 8 of float16's 30 exponents at most.
    const float total = row_sum(squares, partial + teams);
    const int exponent = least(most(to_bits(total) >> 23, 32), 254);
    const float scale = gain ? inverse_root(total * inverse(width) + epsilon) : from_bits((2 * 127 + 14 - exponent) << 23);
    if (member() % sharing == 0) factors[row] = gain ? 1 : from_bits((exponent - 14) << 23);

    Duo *out = halves + row * (padded / 4 << precise);
    const auto scaled = [&](int i) INLINED {
      const Span span(width - i, width, gain, bias);
      const Float4 x = load(i), gains = gain ? span.load(gain + i) : Float4{1, 1, 1, 1}, biases = bias ? span.load(bias + i) : Float4{};
      return four([&](int j) INLINED { return i + j < width ? (x[j] - mean) * scale * gains[j] + biases[j] : 0; });
    };
    through_row<sharing>(padded, scaled, [&](int i, Float4 v) INLINED {
      store_halves(out, i, order, v);
      if (precise) store_halves(out, padded + i, order, four([&](int j) INLINED { return v[j] - from_half(to_half(v[j])); }));
    });
  }
};
EXPORT(halve_narrow, Halve<true>, 64)
EXPORT(halve_wide, Halve<false>, 64)

// The same for a norm of aligned rows that fit a group's registers. It first ends a product that adds to the rows,
// if that has left `splits` partial sums of them.
struct HalveShort {
  float *in;
  const float *gain, *bias;
  Duo *halves;
  float *factors;
  int width, order;
  float epsilon;
  const Float4 *partial;
  const float *added_bias, *added_factors;
  int rows, splits;
  static constexpr int threads = 128, teams = threads / lanes, held = 4;
  static constexpr bool starts_early = true;

  BODY {
    GROUP_ARRAY(float, totals, 2 * teams);
    const int row = group(), quads = width / 4, padded = pieces(width, stage_values) * stage_values;
    const auto each = [&](auto use) INLINED {
      UNROLL for (int u = 0; u < held; u++) {
        if (member() + u * threads < quads) use(u, member() + u * threads);
      }
    };
    const auto at = [](const float *values, int i) INLINED { return values ? reinterpret_cast<const Float4 *>(values)[i] : Float4{}; };
    if (row == 0 && member() < 3) {
      if (const float *fixed = member() == 0 ? gain : member() == 1 ? bias : added_bias) fetch_early(fixed, 4 * width);
    }
    await_earlier();

    Float4 *values = reinterpret_cast<Float4 *>(in) + row * quads, x[held] = {};
    each([&](int u, int i) INLINED { x[u] = values[i]; });
    if (splits) {
      const float factor = added_factors ? added_factors[row] : handed_over_factor;
      Float4 sums[held] = {};
      NO_UNROLL for (int s = 0; s < splits; s++) {
        Float4 parts[held] = {};
        each([&](int u, int i) INLINED { parts[u] = partial[(s * rows + row) * (padded / 4) + i]; });
        UNROLL for (int u = 0; u < held; u++) sums[u] = four([&](int j) INLINED { return sums[u][j] + parts[u][j]; });
      }
      each([&](int u, int i) INLINED {
        const Float4 biases = at(added_bias, i);
        x[u] = four([&](int j) INLINED { return x[u][j] + (sums[u][j] * factor + biases[j]); });
      });
      each([&](int u, int i) INLINED { values[i] = x[u]; });
    }
    float sum = 0, squares = 0;
    UNROLL for (int u = 0; u < held; u++) sum += x[u][0] + x[u][1] + x[u][2] + x[u][3];
    const float mean = bias ? group_sum<teams>(sum, totals) * inverse(width) : 0;
    each([&](int u, int) INLINED {
      UNROLL for (int j = 0; j < 4; j++) squares += (x[u][j] - mean) * (x[u][j] - mean);
    });
    const float scale = inverse_root(group_sum<teams>(squares, totals + teams) * inverse(width) + epsilon);
    each([&](int u, int i) INLINED {
      const Float4 gains = at(gain, i), biases = at(bias, i);
      x[u] = four([&](int j) INLINED { return (x[u][j] - mean) * scale * gains[j] + biases[j]; });
    });
    if (member() == 0) factors[row] = 1;
    UNROLL for (int u = 0; u < held; u++) {
      const int i = 4 * (member() + u * threads);
      if (i < padded) store_halves(halves, row * padded + i, order, x[u]);
    }
  }
};
EXPORT(halve_short, HalveShort, 64)

// Does an addition to the streams, if there is one, and then the same for each stream with its own norm. A group
// takes one stream of one token, whose width is a multiple of 4. `norms` and `factors` divide by the number of streams.
struct HalveStreams {
  STREAM_ARGUMENTS
  ADD_ARGUMENTS
  const float *gain;
  float *streams, *norms;
  Duo *halves;
  float *factors;
  int order;
  float epsilon;
  static constexpr int threads = 256, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(float, partial, teams);
    const int token = group() / unsigned(count), stream = group() - token * count, padded = pieces(count * width, stage_values) * stage_values;
    const Span span(4, width, streams, in, extra, gain);
    const float weight = in_weights ? in_weights[group()] : 1;
    float *row = streams + group() * width, squares = 0;
    const auto added = [&](int i) INLINED {
      const Float4 old = before ? span.load(row + i) : Float4{};
      const Float4 a = in ? span.load(in + token * width + i) : Float4{}, b = extra ? span.load(extra + token * width + i) : Float4{};
      return four([&](int j) INLINED { return old[j] + weight * (a[j] + b[j]); });
    };
    through_row<threads>(width, added, [&](int i, Float4 v) INLINED {
      squares += v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3];
      if (in) span.store(row + i, v);
    });
    const float scale = inverse_root(group_sum<teams>(squares, partial) * inverse(width) + epsilon);
    if (member() == 0) norms[group()] = scale * inverse(count);
    if (member() == 0 && stream == 0) factors[token] = inverse(count);
    const auto normed = [&](int i) INLINED {
      if (i >= width) return Float4{};
      const Float4 x = span.load(row + i), gains = span.load(gain + stream * width + i);
      return four([&](int j) INLINED { return x[j] * scale * gains[j]; });
    };
    through_row<threads>(stream == count - 1 ? padded - stream * width : width, normed,
                         [&](int i, Float4 v) INLINED { store_halves(halves, token * padded + stream * width + i, order, v); });
  }
};
EXPORT(halve_streams, HalveStreams, 64)
