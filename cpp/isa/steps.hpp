// The operations of a sweep, on one block of rows that stays in cache from the first to the last.
#pragma once

#include "../program.hpp"
#include "tile.hpp"

namespace unrisk {
namespace {

// Columns that lie anywhere in the scratch space, so that choosing and stacking them copies
// nothing.
template <class T>
struct Scattered {
  T* base;
  const Index* at;
  Index count;
  T* operator[](Index column) const { return base + at[column]; }
  Scattered part(Index first, Index n) const { return {base, at + first, n}; }
};

#define UNRISK_EACH(i, n) _Pragma("GCC unroll 8") for (int i = 0; i < n; ++i)

template <class T>
class Block {
 public:
  Block(T* scratch, Index begin, Index rows)
      : scratch_(scratch), begin_(begin), real_rows_(rows), rows_(round_up(rows, kStrip)) {}

  void run(const Step& step, double* sums) const {
    const Values a = values(step.a), b = values(step.b), out = values(step.out);
    const T* weights = static_cast<const T*>(step.weights);
    const T* shifts = static_cast<const T*>(step.shifts);
    sums += step.first_sum;
    // clang-format off
    switch (step.op) {
      case Op::load: return pack(step.array, begin_, real_rows_, out);
      case Op::take: return;
      case Op::add: return map(a, b, out, [](V x, V y) { return x + y; });
      case Op::subtract: return map(a, b, out, [](V x, V y) { return x - y; });
      case Op::multiply: return map(a, b, out, [](V x, V y) { return x * y; });
      case Op::divide: return map(a, b, out, [](V x, V y) { return x / y; });
      case Op::at_least: return map(a, b, out, [](V x, V y) { return x >= y ? splat(T(1)) : V{}; });
      case Op::abs: return map(a, a, out, [](V x, V) { return larger(x, -x); });
      case Op::sqrt: return map(a, a, out, [](V x, V) { return square_root<T>(x); });
      case Op::log: return map(a, a, out, [floor = splat(*weights)](V x, V) {
        return logarithm<T>(larger(x, floor));
      });
      case Op::max: return maximum(a, out[0]);
      case Op::softmax: return softmax(a, *weights, out);
      case Op::combine: return combine(a, weights, shifts, out);
      case Op::matmul: return matmul(a, weights, out);
      case Op::store: return step.array.single ? unpack<float>(a, step.array)
                                               : unpack<double>(a, step.array);
      case Op::sum: return add_sums(trimmed(a), a, sums, [](V x, V) { return x; });
      case Op::inner: return add_sums(trimmed(a), trimmed(b), sums, [](V x, V y) { return x * y; });
      case Op::outer: return add_outer(trimmed(a), trimmed(b), step.symmetric, sums);
    }
    // clang-format on
  }

 private:
  using V = Vec<T>;
  using Values = Scattered<T>;
  static constexpr Index kL = kLanes<T>, kStrip = kUnroll * kL;
  static constexpr Index kCachedColumns = 96;  // of an outer product's left side, held in L2

  Values values(Places places) const { return {scratch_, places.at, places.count}; }

  // The lanes past the last row may hold anything, until a sum needs them to be zero.
  Values trimmed(Values x) const {
    for (Index c = 0; real_rows_ < rows_ && c < x.count; ++c) {
      for (Index r = real_rows_; r < rows_; ++r) x[c][r] = 0;
    }
    return x;
  }

  template <class F>
  void map(Values a, Values b, Values out, F f) const {
    for (Index c = 0, rows = rows_; c < out.count; ++c) {
      const T *x = a[c], *y = b[c];
      T* to = out[c];
      for (Index r = 0; r < rows; r += kStrip) {
        UNRISK_EACH(u, kUnroll)
        store(to + r + u * kL, f(load(x + r + u * kL), load(y + r + u * kL)));
      }
    }
  }

  void maximum(Values a, T* out) const {
    for (Index r = 0; r < rows_; r += kStrip) {
      V top[kUnroll];
      UNRISK_EACH(u, kUnroll) top[u] = load(a[0] + r + u * kL);
      for (Index c = 1; c < a.count; ++c) {
        UNRISK_EACH(u, kUnroll) top[u] = larger(top[u], load(a[c] + r + u * kL));
      }
      UNRISK_EACH(u, kUnroll) store(out + r + u * kL, top[u]);
    }
  }

  // The last column of `out` gets the log of the normaliser.
  void softmax(Values a, T floor, Values out) const {
    T* const top = out[a.count];
    maximum(a, top);
    for (Index r = 0; r < rows_; r += kStrip) {
      V total[kUnroll] = {};
      for (Index c = 0; c < a.count; ++c) {
        const T* from = a[c] + r;
        T* to = out[c] + r;
        UNRISK_EACH(u, kUnroll) {
          const V x = load(from + u * kL) - load(top + r + u * kL);
          const V e = exponential<T>(larger(x, splat(floor)));
          store(to + u * kL, e);
          total[u] += e;
        }
      }
      UNRISK_EACH(u, kUnroll) {
        store(top + r + u * kL, load(top + r + u * kL) + logarithm<T>(total[u]));
        total[u] = T(1) / total[u];
      }
      for (Index c = 0; c < a.count; ++c) {
        T* to = out[c] + r;
        UNRISK_EACH(u, kUnroll) store(to + u * kL, load(to + u * kL) * total[u]);
      }
    }
  }

  void combine(Values a, const T* weights, const T* shifts, Values out) const {
    const Index terms = a.count / out.count, rows = rows_;
    for (Index c = 0; c < out.count; ++c, weights += terms) {
      T* to = out[c];
      for (Index r = 0; r < rows; r += kStrip) {
        V total[kUnroll];
        UNRISK_EACH(u, kUnroll) total[u] = splat(shifts[c]);
        for (Index j = 0; j < terms; ++j) {
          const T* from = a[c * terms + j] + r;
          UNRISK_EACH(u, kUnroll) total[u] += weights[j] * load(from + u * kL);
        }
        UNRISK_EACH(u, kUnroll) store(to + r + u * kL, total[u]);
      }
    }
  }

  // A strip of rows stays in L1 while the whole matrix passes over it.
  void matmul(Values a, const T* matrix, Values out) const {
    for (Index r = 0; r < rows_; r += 2 * kL) {
      for (Index c = 0, height; c < out.count; c += height) {
        height = next_height(out.count - c, 6);
        matmul_tile<6>(a, matrix + c * a.count, out.part(c, height), r);
      }
    }
  }

  template <int Height>
  static UNRISK_INLINE void matmul_tile(Values a, const T* matrix, Values out, Index r) {
    if constexpr (Height > 1) {
      if (out.count < Height) return matmul_tile<Height - 1>(a, matrix, out, r);
    }
    V total[Height][2] = {};
    for (Index j = 0; j < a.count; ++j) {
      const V x = load(a[j] + r), y = load(a[j] + r + kL);
      UNRISK_EACH(i, Height) {
        const V weight = splat(matrix[i * a.count + j]);
        total[i][0] += weight * x, total[i][1] += weight * y;
      }
    }
    UNRISK_EACH(i, Height) store(out[i] + r, total[i][0]), store(out[i] + r + kL, total[i][1]);
  }

  template <class To>
  void unpack(Values a, const Matrix m) const {
    for (Index c = 0, rows = real_rows_; c < a.count; ++c) {
      char* to = const_cast<char*>(m.data) + begin_ * m.row_stride + c * m.column_stride;
      const T* from = a[c];
      if (sizeof(To) == sizeof(T) && m.row_stride == sizeof(T)) {
        __builtin_memcpy(to, from, rows * sizeof(T));
        continue;
      }
      for (Index r = 0; r < rows; ++r) {
        const To value = To(from[r]);
        __builtin_memcpy(to + r * m.row_stride, &value, sizeof value);
      }
    }
  }

  // Tables of places and sums are padded to whole tiles.
  template <class F>
  void add_sums(Values a, Values b, double* sums, F f) const {
    for (Index c = 0; c < a.count; c += kTile) {
      V total[kTile] = {};
      for (Index r = 0; r < rows_; r += kL) {
        UNRISK_EACH(j, kTile) total[j] += f(load(a[c + j] + r), load(b[c + j] + r));
      }
      add_lane_sums<T>(total, sums + c);
    }
  }

  // sums[j / kTile][i][j % kTile], which each tile then walks in order.
  void add_outer(Values a, Values b, bool symmetric, double* sums) const {
    for (Index i = 0; i < a.count; i += kCachedColumns) {
      for (Index j = symmetric ? i : 0; j < b.count; j += kTile) {
        const Index end = symmetric && j + kTile < a.count ? j + kTile : a.count;
        const Values left = a.part(i, end - i < kCachedColumns ? end - i : kCachedColumns);
        add_products(left, b.part(j, kTile), rows_, sums + j * a.count + i * kTile, kTile);
      }
    }
  }

  T* const scratch_;
  const Index begin_, real_rows_, rows_;
};

// Products of tiny probabilities would be subnormal, which Intel's CPUs take 100 times as long
// over.
class FlushingSubnormals {
#ifdef __SSE__
 public:
  FlushingSubnormals() { __builtin_ia32_ldmxcsr(before_ | 0x8040); }
  ~FlushingSubnormals() { __builtin_ia32_ldmxcsr(before_); }

 private:
  const unsigned before_ = __builtin_ia32_stmxcsr();
#endif
};

template <class T>
void sweep_in(const Program& program, Index begin, Index end, char* scratch, double* sums) {
  [[maybe_unused]] const FlushingSubnormals flushing;
  for (Index at = begin; at < end; at += program.block_rows) {
    const Index rows = end - at < program.block_rows ? end - at : program.block_rows;
    const Block<T> block(reinterpret_cast<T*>(scratch), at, rows);
    for (Index s = 0; s < program.count; ++s) block.run(program.steps[s], sums);
  }
}

void sweep(const Program& program, Index begin, Index end, char* scratch, double* sums) {
  (program.single ? sweep_in<float> : sweep_in<double>)(program, begin, end, scratch, sums);
}

}  // namespace
}  // namespace unrisk
