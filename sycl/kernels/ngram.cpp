// What the streams take from an n-gram embedding. The letters are those of compute.NGramGate.
#include "group.hpp"

// Adds U to the streams, and leaves W in the place of the keys. A group takes one stream of one row.
struct NGramGate {
  float *streams, *keys;
  const float *values, *key_gain, *query_gain, *conv_gain;
  int count, width;
  float key_epsilon, query_epsilon, conv_epsilon;
  static constexpr int threads = 256, teams = threads / lanes;

  BODY {
    GROUP_ARRAY(float, partial, 4 * teams);
    float *x = streams + group() * width, *key = keys + group() * width;
    const float *value = values + group() / count * width;
    const int in_gains = group() % count * width;
    float sums[4] = {};
    LOAD_AHEAD for (int i = thread(); i < width; i += threads) {
      sums[0] += key[i] * key[i];
      sums[1] += x[i] * x[i];
      sums[2] += value[i] * value[i];
      sums[3] += key[i] * key_gain[in_gains + i] * x[i] * query_gain[in_gains + i];
    }
    UNROLL for (int j = 0; j < 4; j++) sums[j] = group_sum<teams>(sums[j], partial + j * teams);
    const float mean = inverse(width);
    const float g = sums[3] * inverse_root(sums[0] * mean + key_epsilon) * inverse_root(sums[1] * mean + query_epsilon) * inverse_root(width);
    const float size = larger(magnitude(g), 1e-6f), root = size * inverse_root(size);
    const float gate = sigmoid(g > 0 ? root : g < 0 ? -root : g), scale = inverse_root(gate * gate * sums[2] * mean + conv_epsilon);
    LOAD_AHEAD for (int i = thread(); i < width; i += threads) {
      const float u = gate * value[i];
      x[i] += u;
      key[i] = u * scale * conv_gain[in_gains + i];
    }
  }
};
EXPORT(ngram_gate, NGramGate, 64)

// Adds the convolution of W. A thread takes one channel of a ring's length of rows, so only those with
// the first rows read the ring, and they can then move it on.
struct NGramConv {
  float *streams, *recent;
  const float *w, *conv;
  const int *start;
  int rows, channels, taps, dilation;
  static constexpr int threads = 128;

  BODY {
    const int groups = pieces(channels, threads), channel = group() % groups * threads + thread();
    const int first = group() / groups * recent_cells, cell = *start;
    if (channel >= channels) return;
    for (int row = first; row < least(first + recent_cells, rows); row++) {
      float sum = 0;
      LOAD_AHEAD for (int j = 0; j < taps; j++) {
        const int from = row - dilation * (taps - 1 - j);
        if (cell + from < 0) continue;
        sum += conv[channel * taps + j] * (from < 0 ? recent[in_ring(cell + from) * channels + channel] : w[from * channels + channel]);
      }
      streams[row * channels + channel] += silu(sum);
    }
    if (first > 0) return;
    for (int row = rows - least(rows, recent_cells); row < rows; row++) recent[in_ring(cell + row) * channels + channel] = w[row * channels + channel];
  }
};
EXPORT(ngram_conv, NGramConv, 64)
