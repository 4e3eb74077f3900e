// Reads runs of quantised weights, their codes 16 bytes at a time.
//
// For the narrower types those bytes hold the codes of two or four runs. NVIDIA's cards join their lanes' loads, so
// there a lane loads one run's codes.
#pragma once
#include "types.hpp"

template <class Type> constexpr int runs_in_load = loads_run_ahead ? 1 : sizeof(Quad) / sizeof(typename Type::Codes);

// The load that has run i's codes.
template <class Type> DEVICE Quad codes_around(Row row, int i) { return row.plane<Quad>(0)[unsigned(i) / runs_in_load<Type>]; }

template <class Type> DEVICE typename Type::Codes codes_in(Quad loaded, int i) {
  const bool second_half = i & runs_in_load<Type> / 2;
  const uint32_t a = second_half ? loaded[2] : loaded[0], b = second_half ? loaded[3] : loaded[1];
  if constexpr (runs_in_load<Type> == 2) {
    return Duo{a, b};
  } else {
    return i & 1 ? b : a;
  }
}

template <class Type> DEVICE Run read_run(Row row, int i) {
  if constexpr (runs_in_load<Type> == 1) {
    return Type::unpack(row, i, row.plane<typename Type::Codes>(0)[i]);
  } else {
    return Type::unpack(row, i, codes_in<Type>(codes_around<Type>(row, i), i));
  }
}

// For a lane that takes a row's runs in order, at turns that count from the start of a load.
template <class Type> DEVICE Run read_next_run(Row row, int i, int turn, Quad &kept) {
  if constexpr (runs_in_load<Type> == 1) {
    return read_run<Type>(row, i);
  } else {
    if (turn % runs_in_load<Type> == 0) kept = codes_around<Type>(row, i);
    return Type::unpack(row, i, codes_in<Type>(kept, turn));
  }
}

// For a whole team, whose even and odd lanes take neighbouring runs of the same two rows. Each loads one row's codes for both.
template <class Type> DEVICE void read_runs(Run (&w)[2], Row first, Row second, int i) {
  const bool odd = lane() & 1;
  const Quad loaded = codes_around<Type>(Row{odd ? second.bytes : first.bytes, first.runs, nullptr}, i);
  const auto own = codes_in<Type>(loaded, i), given = lane_xor(codes_in<Type>(loaded, i ^ 1), 1);
  w[0] = Type::unpack(first, i, odd ? given : own);
  w[1] = Type::unpack(second, i, odd ? own : given);
}
