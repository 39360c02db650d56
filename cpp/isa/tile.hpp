// The register tile, and the second- and third-order sums built from it.
#pragma once

#include "block.hpp"

namespace unrisk {
namespace {

// The tallest tile whose accumulators and operands fit the registers: 16 of 16, or 31 of 32.
#if UNRISK_BYTES == 64
constexpr int kTallest = 6;
#elif defined(__aarch64__)
constexpr int kTallest = 5;  // GCC loads all of a step's operands first, and would spill at 6
#else
constexpr int kTallest = 3;
#endif

// sums[i * pitch + j] += sum over rows of left[i] * right(j), for i < left.count <= Height and
// j < kTile.
template <int Height, class T, template <class> class Left, class Right>
UNRISK_INLINE void tile(Left<T> left, Right right, Index rows, double* sums, Index pitch) {
  if constexpr (Height > 1) {
    if (left.count < Height) return tile<Height - 1>(left, right, rows, sums, pitch);
  }
  Vec<T> total[Height][kTile] = {};
  for (Index r = 0; r < rows; r += kLanes<T>) {
    Vec<T> x[Height];
#pragma GCC unroll 6
    for (int i = 0; i < Height; ++i) x[i] = load(left[i] + r);
#pragma GCC unroll 4
    for (int j = 0; j < kTile; ++j) {
      const Vec<T> y = right(j, r);
#pragma GCC unroll 6
      for (int i = 0; i < Height; ++i) total[i][j] += x[i] * y;
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < Height; ++i) add_lane_sums<T>(total[i], sums + i * pitch);
}

// The next tile's height. The last two share what is left, as a low one waits on its own latency.
constexpr Index next_height(Index rest, Index most) {
  return rest <= most ? rest : rest < 2 * most ? (rest + 1) / 2 : most;
}

// All columns of `left` against kTile columns of `right`.
template <class T, template <class> class Side>
void add_products(Side<T> left, Side<T> right, Index rows, double* sums, Index pitch) {
  const auto read = [right](int j, Index r) { return load(right[j] + r); };
  for (Index i = 0, height; i < left.count; i += height) {
    height = next_height(left.count - i, kTallest);
    tile<kTallest>(left.part(i, height), read, rows, sums + i * pitch, pitch);
  }
}

// sums (a.count x padded(b.count * c.count)) += sum over rows of the outer product.
template <int Streams, class T>
void outer_products(Columns<T> a, Columns<T> b, Columns<T> c, Columns<T> pairs, Index rows,
                    double* sums, NextBlock next) {
  const Index pitch = padded(b.count * c.count);
  const double share = double(next.count) / (pitch / kTile * Streams);
  const Index height = next_height(a.count, kTallest - 1);  // forming takes registers too
  const Columns<T> top{a.data, height}, rest{a[height], a.count - height};
  for (Index first = 0, j = 0, l = 0; first < pitch; first += kTile) {
    Stretch ahead[Streams];
    for (auto& stretch : ahead) stretch = next.take<T>(share);
    const T *from_b[kTile], *from_c[kTile];
    for (int p = 0; p < kTile; ++p) {
      from_b[p] = b[j], from_c[p] = c[l];
      if (++l == c.count) l = 0, j = j + 1 == b.count ? 0 : j + 1;  // padding wraps, and is ignored
    }
    // The first tile forms the products b * c, and the others read them from the cache.
    const auto form = [=](int p, Index r) {
      if (p < Streams) ahead[p].fetch(r);
      const Vec<T> product = load(from_b[p] + r) * load(from_c[p] + r);
      store(pairs[p] + r, product);
      return product;
    };
    tile<kTallest - 1>(top, form, rows, sums + first, pitch);
    add_products(rest, pairs, rows, sums + first + height * pitch, pitch);
  }
}

// With few classes there are few tiles, and one stream of prefetches would skip cache lines.
template <class T>
void add_outer_products(Columns<T> a, Columns<T> b, Columns<T> c, Columns<T> pairs, Index rows,
                        double* sums, const NextBlock& next) {
  const bool few = (a.count + b.count + c.count) * UNRISK_BYTES > b.count * c.count / kTile * 64;
  const auto kernel = few ? outer_products<3, T> : outer_products<1, T>;
  kernel(a, b, c, pairs, rows, sums, next);
}

// With two columns, multiplying the rows as they lie is quicker than packing them. Even lanes hold
// the first column and odd lanes the second; swapping neighbours gives the mixed products.
template <class Source>
void add_two_column_block(const Matrix* abc, Index begin, double* sums) {
  Vec<double> total[4] = {};
  for (Index at = 2 * begin; at < 2 * (begin + kBlockRows<double>); at += kLanes<double>) {
    Vec<double> x[3];
    for (int v = 0; v < 3; ++v) {
      typename VectorOf<Source, kLanes<double> * sizeof(Source)>::type values;
      const char* from = abc[v].data + at * sizeof(Source);
      __builtin_memcpy(&values, from, sizeof values);
      Stretch{std::uintptr_t(from), 2 * sizeof(Source)}.fetch(kBlockRows<double>);
      x[v] = __builtin_convertvector(values, Vec<double>);
    }
    const Vec<double> ab[2] = {x[0] * x[1], x[0] * swap_neighbours(x[1])};
    const Vec<double> c[2] = {x[2], swap_neighbours(x[2])};
    for (int i = 0; i < 4; ++i) total[i] += ab[i / 2] * c[i % 2];
  }
  for (int i = 0; i < 4; ++i) {
    for (Index lane = 0; lane < kLanes<double>; lane += 2) {
      sums[i] += total[i][lane], sums[7 - i] += total[i][lane + 1];
    }
  }
}

// Adds the whole blocks, if each matrix is two contiguous columns. Returns the first row left.
template <class Source>
Index add_two_columns(const Matrix* abc, Index begin, Index end, double* sums) {
  constexpr Index size = sizeof(Source);
  for (const Matrix* m = abc; m < abc + 3; ++m) {
    if (m->columns != 2 || m->single != (size == 4)) return begin;
    if (m->column_stride != size || m->row_stride != 2 * size) return begin;
  }
  for (; begin + kBlockRows<double> <= end; begin += kBlockRows<double>) {
    add_two_column_block<Source>(abc, begin, sums);
  }
  return begin;
}

// Always in double: float32 input is widened as it is read, so no product is rounded to float.
void third_moment(const Matrix* abc, Index begin, Index end, char* scratch, double* sums) {
  begin = (abc->single ? add_two_columns<float> : add_two_columns<double>)(abc, begin, end, sums);
  Columns<double> block[3];
  for (int v = 0; v < 3; ++v) block[v] = carve<double>(scratch, abc[v].columns);
  const auto pairs = carve<double>(scratch, kTile);
  for_each_block<double>(abc, 3, begin, end, [&](Index at, Index rows, const NextBlock& next) {
    for (int v = 0; v < 3; ++v) pack(abc[v], at, rows, block[v]);
    add_outer_products(block[0], block[1], block[2], pairs, rows, sums, next);
  });
}

}  // namespace
}  // namespace unrisk
