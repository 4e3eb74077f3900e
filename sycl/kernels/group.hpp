// Sums over a whole group. Each call needs a `partial` of its own, with a value for each team, or a barrier before the next.
#pragma once
#include "maths.hpp"

template <int teams> DEVICE float group_sum(float v, float *partial) {
  v = team_sum(v);
  if (lane() == 0) partial[team()] = v;
  sync_group();
  return team_sum(lane() < teams ? partial[lane()] : 0);
}

struct Counted {
  int before, all;
};

// Adds up the counts of the threads before this one, and of all.
template <int teams> DEVICE Counted group_count(int count, int *partial) {
  int before = 0;
  UNROLL for (int mask = 1; mask < lanes; mask *= 2) {
    const int other = lane_xor(count, mask);
    before += lane() & mask ? other : 0;
    count += other;
  }
  if (lane() == 0) partial[team()] = count;
  sync_group();
  const int of_team = lane() < teams ? partial[lane()] : 0;
  return {before + team_count(lane() < team() ? of_team : 0), team_count(of_team)};
}
