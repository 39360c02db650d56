// A block of rows, stored column by column so that vectors run along the rows. No lane is then
// wasted on padding, whatever the number of classes.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "simd.hpp"

namespace unrisk {
namespace {

template <class T>
constexpr Index kBlockRows = kColumnBytes / sizeof(T);

template <class T>
struct Columns {
  T* data;
  Index count;
  T* operator[](Index column) const { return data + column * Index(kColumnPitch / sizeof(T)); }
  Columns part(Index first, Index n) const { return {(*this)[first], n}; }
};

template <class T>
Columns<T> carve(char*& scratch, Index count) {
  const Columns<T> columns{reinterpret_cast<T*>(scratch), count};
  scratch += count * kColumnPitch;
  return columns;
}

template <class T>
Index whole_vectors(Index rows) {
  return (rows + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
}

// Rows are gathered in registers of at most 32 bytes: filling wider ones takes as many shuffles.
template <class T>
constexpr Index kGatherRows = UNRISK_BYTES < 32 ? kLanes<T> : 32 / sizeof(T);

template <class T>
UNRISK_INLINE void gather_pair(const char* from, Index stride, T* first, T* second) {
#ifdef __AVX2__
  // Broadcasts run on the load units and blends on any port, so little waits for the shuffle unit.
  if constexpr (sizeof(T) == 4) {
    const auto row = [=](int i) {
      double pair;
      __builtin_memcpy(&pair, from + i * stride, sizeof pair);
      return _mm256_set1_pd(pair);
    };
    const auto gather = [=](int i) {
      return _mm256_castpd_ps(_mm256_blend_pd(_mm256_blend_pd(row(i), row(i + 1), 0b1010),
                                              _mm256_blend_pd(row(i + 4), row(i + 5), 0b1010),
                                              0b1100));
    };
    const __m256 a = gather(0), b = gather(2);
    _mm256_storeu_ps(first, _mm256_shuffle_ps(a, b, 0b10001000));
    _mm256_storeu_ps(second, _mm256_shuffle_ps(a, b, 0b11011101));
  } else {
    const auto row = [=](int i) {
      __m128d pair;
      __builtin_memcpy(&pair, from + i * stride, sizeof pair);
      return pair;
    };
    const __m256d a = _mm256_set_m128d(row(2), row(0)), b = _mm256_set_m128d(row(3), row(1));
    _mm256_storeu_pd(first, _mm256_unpacklo_pd(a, b));
    _mm256_storeu_pd(second, _mm256_unpackhi_pd(a, b));
  }
#else
  for (Index r = 0; r < kGatherRows<T>; ++r) {
    __builtin_memcpy(first + r, from + r * stride, sizeof(T));
    __builtin_memcpy(second + r, from + r * stride + sizeof(T), sizeof(T));
  }
#endif
}

// Turns one vector's worth of rows, of two adjacent values each, into two columns.
template <class T>
UNRISK_INLINE void transpose_pair(const char* from, Index stride, T* first, T* second) {
  if constexpr (UNRISK_BYTES == 64) {
    // Each vector starts a cache line, and stores to so many columns would wait for theirs in turn.
    __builtin_prefetch(reinterpret_cast<void*>(std::uintptr_t(first) + 2 * UNRISK_BYTES), 1);
    __builtin_prefetch(reinterpret_cast<void*>(std::uintptr_t(second) + 2 * UNRISK_BYTES), 1);
  }
  for (Index r = 0; r < kLanes<T>; r += kGatherRows<T>) {
    gather_pair(from + r * stride, stride, first + r, second + r);
  }
}

constexpr Index kColumnsAhead = 12;  // are prefetched, which covers the wait for memory

template <class Source, class T, template <class> class To>
void pack_from(const Matrix m, Index begin, Index rows, To<T> to) {
  const char* from = m.data + begin * m.row_stride;
  Index done_rows = 0, done_columns = 0;
  if (sizeof(Source) == sizeof(T) && m.row_stride == sizeof(T)) {  // columnar files arrive so
    done_rows = rows, done_columns = m.columns;
    for (Index j = 0; j < m.columns; ++j) {
      // Each column is a short run, too short for the CPU to foresee.
      const char* column = from + j * m.column_stride;
      const std::uintptr_t ahead = std::uintptr_t(column) + kColumnsAhead * m.column_stride;
      Index r = 0;
      for (; r + kLanes<T> <= rows; r += kLanes<T>) {
        __builtin_prefetch(reinterpret_cast<void*>(ahead + r * sizeof(T)));
        Vec<T> values;
        __builtin_memcpy(&values, column + r * sizeof(T), sizeof values);
        store(to[j] + r, values);
      }
      if (r < rows) __builtin_memcpy(to[j] + r, column + r * sizeof(T), (rows - r) * sizeof(T));
    }
  } else if (sizeof(Source) == sizeof(T) && m.column_stride == sizeof(T)) {
    done_rows = rows / kLanes<T> * kLanes<T>;
    done_columns = m.columns / 2 * 2;
    for (Index r = 0; r < done_rows; r += kLanes<T>) {
      for (Index j = 0; j < done_columns; j += 2) {
        transpose_pair(from + r * m.row_stride + j * Index(sizeof(T)), m.row_stride, to[j] + r,
                       to[j + 1] + r);
      }
    }
  }
  for (Index j = 0; j < m.columns; ++j) {
    for (Index r = j < done_columns ? done_rows : 0; r < rows; ++r) {
      Source value;
      __builtin_memcpy(&value, from + r * m.row_stride + j * m.column_stride, sizeof value);
      to[j][r] = T(value);
    }
    for (Index r = rows; r < whole_vectors<T>(rows); ++r) to[j][r] = 0;
  }
}

// Copies rows [begin, begin + rows) and fills the last vector with zeros.
template <class T, template <class> class To>
void pack(const Matrix& m, Index begin, Index rows, To<T> to) {
  m.single ? pack_from<float>(m, begin, rows, to) : pack_from<double>(m, begin, rows, to);
}

// A stretch of memory to prefetch, `step` bytes for each row of a block. It need not be valid.
struct Stretch {
  std::uintptr_t start;
  Index step;
  void fetch(Index row) const {
    __builtin_prefetch(reinterpret_cast<void*>(start + row * step), 0, 2);
  }
};

// Where the next block lies. Fetched evenly between the multiplications, it arrives while they
// run; fetched in bursts, it only stalls them.
struct NextBlock {
  const Matrix* matrices;
  Index count, begin;
  Index turn = 0, round = 0;

  // The next `share` of a matrix's block, from each matrix in turn.
  template <class T>
  Stretch take(double share) {
    const Matrix& m = matrices[turn];
    const double step = share * m.row_stride;
    const Index offset = begin * m.row_stride + Index(round * kBlockRows<T> * step);
    if (++turn == count) turn = 0, ++round;
    return {std::uintptr_t(m.data) + offset, Index(step) + 1};
  }
};

// Calls body(first row, rows, the next block) for each block of [begin, end).
template <class T, class Body>
void for_each_block(const Matrix* matrices, Index count, Index begin, Index end, Body body) {
  for (Index at = begin; at < end; at += kBlockRows<T>) {
    const Index rows = end - at < kBlockRows<T> ? end - at : kBlockRows<T>;
    body(at, rows, NextBlock{matrices, count, at + rows});
  }
}

}  // namespace
}  // namespace unrisk
