// The inner loop of the Hungarian method.
#pragma once

#include "simd.hpp"

namespace unrisk {
namespace {

// Lowers distance[j] to base + price[j] - weights[j] where that is less, noting `row` as the way
// there. Returns the nearest column, the first of equals, or -1 if none can be reached. A settled
// column has a distance of NaN, which every comparison skips.
Index relax(const double* weights, const double* price, double base, Index row, Index n,
            double* distance, Index* previous) {
  constexpr Index lanes = kLanes<double>;
  constexpr int chains = 4;  // independent minima hide the comparison's latency
  Vec<double> least[chains];
  for (auto& chain : least) chain = splat(__builtin_inf());
  Index j = 0;
  while (j + chains * lanes <= n) {
#pragma GCC unroll 4
    for (int chain = 0; chain < chains; ++chain, j += lanes) {
      const Vec<double> offer = base + load(price + j) - load(weights + j),
                        old = load(distance + j);
      const auto better = offer < old;
      const Vec<double> now = better ? offer : old;
      store(distance + j, now);
      store(previous + j, better ? splat(row) : load(previous + j));
      least[chain] = now < least[chain] ? now : least[chain];
    }
  }
  for (const auto& chain : least) least[0] = chain < least[0] ? chain : least[0];
  double nearest = __builtin_inf();
  for (Index i = 0; i < lanes; ++i) nearest = least[0][i] < nearest ? least[0][i] : nearest;
  for (; j < n; ++j) {
    const double offer = base + price[j] - weights[j];
    if (offer < distance[j]) distance[j] = offer, previous[j] = row;
    if (distance[j] < nearest) nearest = distance[j];
  }
  if (nearest == __builtin_inf()) return -1;
  for (j = 0; j + chains * lanes <= n; j += chains * lanes) {
    Mask<double> equal{};
    for (int i = 0; i < chains; ++i) equal |= load(distance + j + i * lanes) == nearest;
    Index any = 0;
    for (Index i = 0; i < lanes; ++i) any |= equal[i];
    if (any) break;
  }
  while (distance[j] != nearest) ++j;
  return j;
}

}  // namespace
}  // namespace unrisk
