// Plain data shared by the portable code and the code compiled per instruction set.
#pragma once

#include <cstdint>

namespace unrisk {

using Index = std::int64_t;

// A caller's 2-D float32 or float64 buffer. Strides are in bytes: any sign, any alignment.
struct Matrix {
  const char* data;
  Index rows, columns, row_stride, column_stride;
  bool single;
};

enum class Loss { log, squared, additive };

// One pass over a model's per-view scores. Views are summed into three groups, v mod 3.
struct ScorePass {
  const Matrix* views;
  Index n_views;
  Loss loss;
  bool probabilities;
  double floor;          // of a probability, before its logarithm
  double tolerance;      // on a row of probabilities' sum
  double limit;          // on a score's magnitude
  const double* centre;  // 3 x k
  const double* scale;   // 3
};

constexpr Index kTile = 4;            // the register tile's width; sums are padded to it
constexpr Index kColumnBytes = 2048;  // of one column in a block of rows
constexpr Index kColumnPitch = kColumnBytes + 64;  // so that columns spread over the cache's sets

static constexpr Index round_up(Index n, Index unit) { return (n + unit - 1) / unit * unit; }
static constexpr Index padded(Index n) { return round_up(n, kTile); }

// Scratch space for one thread, in columns of kColumnPitch bytes.
static constexpr Index moment_scratch(Index ka, Index kb, Index kc) { return kTile + ka + kb + kc; }
static constexpr Index score_scratch(Index k) { return kTile + 1 + 8 * k + padded(k); }

struct Program;
struct TableKernels;

// The functions that exist once per instruction set. Each adds rows [begin, end) into `sums`.
struct Isa {
  const char* name;
  // sums: ka x padded(kb * kc).
  void (*third_moment)(const Matrix* abc, Index begin, Index end, char* scratch, double* sums);
  // sums: the tensor, k x padded(k * k); cross moments, 3k x padded(k); the sum of A(x).
  // False if a score is not valid.
  bool (*score_moments)(const ScorePass&, Index begin, Index end, char* scratch, double* sums);
  // sums: as the program's steps lay them out.
  void (*sweep)(const Program&, Index begin, Index end, char* scratch, double* sums);
  // One step of Dijkstra's search from `row`; see relax.hpp.
  Index (*relax)(const double* weights, const double* price, double base, Index row, Index n,
                 double* distance, Index* previous);
  const TableKernels* tables;
};

}  // namespace unrisk
