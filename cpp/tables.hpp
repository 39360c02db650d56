// Kernels on a table of features, as plain data. kernels/_tables.py states what each computes.
// Codes are (columns x rows) bytes, and every array but the table itself is C-contiguous.
#pragma once

#include "types.hpp"

namespace unrisk {

using Code = std::uint8_t;

constexpr Index kTableBlock = 128;  // So many rows of a table stay in the first cache.
constexpr Index kMostBins = 256;
constexpr Index kMostNodes = 127;  // A tree has at most so many, its leaves included.
constexpr Index kQuad = 4;         // An additive model's outputs are padded to a multiple of this.

struct Binning {
  Matrix table;
  const double* edges;  // columns x n_edges, ascending, and padded with infinity
  const Code* labels;   // columns x (n_edges + 1)
  Index n_edges;
  Code* codes;
};

struct Lookups {
  const Code* codes;
  const float* tables;  // columns x depth x bins
  Index rows, columns, depth, bins;
  float* terms;  // columns x depth x rows
};

struct Additive {
  Matrix table;
  const Code* codes;
  const double* lines;  // columns x (centre, unit, lowest, highest)
  const float* pieces;  // columns x bins x (steps, slopes) x width
  Index bins, width;
  float* sums;  // rows x width
};

struct Forest {
  Matrix table;
  const Index* nodes;     // trees x n_nodes x (column, left, right); a leaf's column is negative
  const double* numbers;  // trees x n_nodes: a split's threshold, or a leaf's value
  Index trees, n_nodes;
  double* sums;
};

struct Posterior {
  const float* z;  // rows x 3
  const Code* seen;
  const float* centres;  // 3 x bins
  const float* joint;    // seen bin x true bin
  Matrix levels;         // draws x rows
  Index bins;
  Code* drawn;  // draws x rows
};

// Each does rows [begin, end).
struct TableKernels {
  void (*bin)(const Binning&, Index begin, Index end);
  void (*lookups)(const Lookups&, Index begin, Index end);
  void (*additive)(const Additive&, Index begin, Index end);
  // scratch: a block of doubles for each column and for each node.
  void (*forest)(const Forest&, Index begin, Index end, char* scratch);
  void (*posterior)(const Posterior&, Index begin, Index end);
};

}  // namespace unrisk
