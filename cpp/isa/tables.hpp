// The kernels on a table of features. Each reads a block of one column at a time, and then works on
// whole vectors of rows.
#pragma once

#include "../tables.hpp"
#include "simd.hpp"

namespace unrisk {
namespace {

UNRISK_INLINE Index least_of(Index a, Index b) { return a < b ? a : b; }

// Copies `count` cells of a column, and fills the rest of the block with zeros.
template <class T>
UNRISK_INLINE void read_column(const Matrix& table, Index column, Index begin, Index count, T* to) {
  const char* from = table.data + begin * table.row_stride + column * table.column_stride;
  const Index stride = table.row_stride;
#pragma GCC unroll 8
  for (Index i = 0; i < count; ++i) __builtin_memcpy(to + i, from + i * stride, sizeof(T));
  for (Index i = count; i < kTableBlock; ++i) to[i] = 0;
}

// Returns the T nearest to `limit` on the given side, so that comparisons with it do not change.
template <class T>
UNRISK_INLINE T rounded(double limit, bool upwards) {
  const T near = T(limit);
  if (upwards ? near >= limit : near <= limit) return near;
  return __builtin_nextafterf(near, upwards ? __builtin_inff() : -__builtin_inff());
}

template <class T>
void bin_as(const Binning& job, Index begin, Index end) {
  constexpr Index kVectors = 8;  // So many counters stay in registers while the edges pass.
  constexpr Index kStep = kVectors * kLanes<T>;
  static_assert(kTableBlock % kStep == 0);
  T cells[kTableBlock];
  Mask<T> counts[kTableBlock / kLanes<T>];
  for (Index first = begin; first < end; first += kTableBlock) {
    const Index count = least_of(kTableBlock, end - first);
    for (Index j = 0; j < job.table.columns; ++j) {
      read_column(job.table, j, first, count, cells);
      const double* edges = job.edges + j * job.n_edges;
      for (Index i = 0; i < count; i += kStep) {
        Mask<T> passed[kVectors] = {};
        for (Index e = 0; e < job.n_edges && edges[e] < __builtin_inf(); ++e) {
          const Vec<T> edge = splat(rounded<T>(edges[e], true));
#pragma GCC unroll 8
          for (Index v = 0; v < kVectors; ++v) passed[v] -= load(cells + i + v * kLanes<T>) >= edge;
        }
        for (Index v = 0; v < kVectors; ++v) counts[i / kLanes<T> + v] = passed[v];
      }
      const Code* labels = job.labels + j * (job.n_edges + 1);
      Code* codes = job.codes + j * job.table.rows + first;
#pragma GCC unroll 8
      for (Index i = 0; i < count; ++i) {
        decltype(counts[0][0] + 0) passed;
        __builtin_memcpy(&passed, reinterpret_cast<const char*>(counts) + i * sizeof(T), sizeof(T));
        codes[i] = labels[passed];
      }
    }
  }
}

void bin(const Binning& job, Index begin, Index end) {
  job.table.single ? bin_as<float>(job, begin, end) : bin_as<double>(job, begin, end);
}

void lookups(const Lookups& job, Index begin, Index end) {
  for (Index term = 0; term < job.columns * job.depth; ++term) {
    const Code* __restrict codes = job.codes + term / job.depth * job.rows;
    const float* __restrict table = job.tables + term * job.bins;
    float* __restrict terms = job.terms + term * job.rows;
#pragma GCC unroll 8
    for (Index i = begin; i < end; ++i) terms[i] = table[codes[i]];
  }
}

template <class T>
void additive_as(const Additive& job, Index begin, Index end) {
  typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
  T cells[kTableBlock];
  float lines[kTableBlock];
  const Index quads = job.width / kQuad;
  for (Index first = begin; first < end; first += kTableBlock) {
    const Index count = least_of(kTableBlock, end - first);
    Four* __restrict sums = reinterpret_cast<Four*>(job.sums + first * job.width);
    for (Index i = 0; i < count * quads; ++i) sums[i] = Four{};
    for (Index j = 0; j < job.table.columns; ++j) {
      read_column(job.table, j, first, count, cells);
      const double* line = job.lines + 4 * j;
      const T centre = line[0], unit = line[1], lowest = line[2], highest = line[3];
      for (Index i = 0; i < kTableBlock; ++i) {
        const T value = (cells[i] - centre) * unit;
        const T raised = value > lowest ? value : lowest;
        lines[i] = raised < highest ? raised : highest;
      }
      const Code* __restrict codes = job.codes + j * job.table.rows + first;
      const Four* __restrict pieces =
          reinterpret_cast<const Four*>(job.pieces + j * job.bins * 2 * job.width);
      for (Index q = 0; q < quads; ++q) {
#pragma GCC unroll 4
        for (Index i = 0; i < count; ++i) {
          const Four* piece = pieces + codes[i] * 2 * quads + q;
          sums[i * quads + q] += piece[0] + piece[quads] * lines[i];
        }
      }
    }
  }
}

void additive(const Additive& job, Index begin, Index end) {
  job.table.single ? additive_as<float>(job, begin, end) : additive_as<double>(job, begin, end);
}

// Every node is evaluated for every row, from the leaves up, so that no branch depends on a cell.
template <class T>
void forest_as(const Forest& job, Index begin, Index end, T* columns) {
  T* values = columns + job.table.columns * kTableBlock;
  for (Index first = begin; first < end; first += kTableBlock) {
    const Index count = least_of(kTableBlock, end - first);
    for (Index j = 0; j < job.table.columns; ++j) {
      read_column(job.table, j, first, count, columns + j * kTableBlock);
    }
    double sums[kTableBlock] = {};
    for (Index tree = 0; tree < job.trees; ++tree) {
      const Index* nodes = job.nodes + 3 * tree * job.n_nodes;
      const double* numbers = job.numbers + tree * job.n_nodes;
      // A leaf is one vector that every step reads again, so it needs no block of its own.
      const auto step_of = [&](Index node) { return nodes[3 * node] < 0 ? 0 : 1; };
      for (Index node = job.n_nodes - 1; node >= 0; --node) {
        const Index column = nodes[3 * node], left = nodes[3 * node + 1],
                    right = nodes[3 * node + 2];
        T* to = values + node * kTableBlock;
        if (column < 0) {
          store(to, splat(T(numbers[node])));
          continue;
        }
        const Vec<T> threshold = splat(rounded<T>(numbers[node], false));
        const T* cells = columns + column * kTableBlock;
        const T *if_low = values + left * kTableBlock, *if_high = values + right * kTableBlock;
        const Index low_step = step_of(left), high_step = step_of(right);
        for (Index i = 0; i < count; i += kLanes<T>) {
          const Vec<T> low = load(if_low + i * low_step), high = load(if_high + i * high_step);
          store(to + i, load(cells + i) <= threshold ? low : high);
        }
      }
      if (step_of(0)) {
        for (Index i = 0; i < count; ++i) sums[i] += values[i];
      } else {
        for (Index i = 0; i < count; ++i) sums[i] += values[0];
      }
    }
    for (Index i = 0; i < count; ++i) job.sums[first + i] = sums[i];
  }
}

void forest(const Forest& job, Index begin, Index end, char* scratch) {
  if (job.table.single) return forest_as(job, begin, end, reinterpret_cast<float*>(scratch));
  forest_as(job, begin, end, reinterpret_cast<double*>(scratch));
}

// The rows lie along the vectors, so that the running sums over the bins need no shuffles.
void posterior(const Posterior& job, Index begin, Index end) {
  constexpr Index lanes = kLanes<float>;
  Vec<float> cumulative[kMostBins];
  for (Index first = begin; first < end; first += lanes) {
    const Index count = least_of(lanes, end - first);
    float z[3][lanes];
    const float* joint[lanes];
    for (Index i = 0; i < lanes; ++i) {
      const Index row = first + least_of(i, count - 1);
      for (Index d = 0; d < 3; ++d) z[d][i] = job.z[3 * row + d];
      joint[i] = job.joint + job.seen[row] * job.bins;
    }
    Vec<float> total{};
    for (Index b = 0; b < job.bins; ++b) {
      Vec<float> squares{}, prior{}, root{};
      for (Index d = 0; d < 3; ++d) {
        const Vec<float> gap = load(z[d]) - job.centres[d * job.bins + b];
        squares += gap * gap;
      }
      // Student's density with 6 degrees of freedom in 3 dimensions is this to the power 4.5.
      const Vec<float> base = 6.0f / (6.0f + (squares < 1e4f ? squares : splat(1e4f)));
      for (Index i = 0; i < lanes; ++i) prior[i] = joint[i][b];
      for (Index i = 0; i < lanes; ++i) root[i] = __builtin_sqrtf(base[i]);
      total += prior * (base * base) * (base * base) * root;
      cumulative[b] = total;
    }
    for (Index draw = 0; draw < job.levels.rows; ++draw) {
      const char* levels = job.levels.data + draw * job.levels.row_stride;
      Vec<float> wanted{};
      for (Index i = 0; i < count; ++i) {
        double level;
        __builtin_memcpy(&level, levels + (first + i) * job.levels.column_stride, sizeof level);
        wanted[i] = level;
      }
      wanted *= total;
      Mask<float> below{};
      for (Index b = 0; b + 1 < job.bins; ++b) below -= cumulative[b] < wanted;
      for (Index i = 0; i < count; ++i) job.drawn[draw * job.levels.columns + first + i] = below[i];
    }
  }
}

constexpr TableKernels kTableKernels = {bin, lookups, additive, forest, posterior};

}  // namespace
}  // namespace unrisk
