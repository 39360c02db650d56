// Vectors of UNRISK_BYTES bytes, through the GCC and Clang vector extensions.
//
// Everything in this folder has internal linkage and uses no standard library: the linker may
// otherwise keep the AVX copy of a shared inline function for callers on any CPU.
#pragma once

#include "../types.hpp"

namespace unrisk {
namespace {

template <class T, int Bytes = UNRISK_BYTES>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T>
using Vec = typename VectorOf<T>::type;
template <class T>
using Quad = typename VectorOf<T, 4 * sizeof(T)>::type;
template <class T>
using Mask = decltype(Vec<T>{} < Vec<T>{});
template <class T>
constexpr Index kLanes = UNRISK_BYTES / sizeof(T);

#define UNRISK_INLINE inline __attribute__((always_inline))

template <class T>
UNRISK_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
UNRISK_INLINE void store(T* to, Vec<T> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class T>
UNRISK_INLINE Vec<T> splat(T x) {
  return x - Vec<T>{};
}

template <class V>
UNRISK_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class T>
UNRISK_INLINE double lane_sum(Vec<T> v) {
  double total = 0;
  for (Index i = 0; i < kLanes<T>; ++i) total += v[i];
  return total;
}

// Lane i of the result is lane Pick::from(i) of a and b laid end to end.
template <class Pick, class V, int... I>
UNRISK_INLINE V shuffle(V a, V b) {
  if constexpr (sizeof...(I) < sizeof a / sizeof a[0]) {
    return shuffle<Pick, V, I..., sizeof...(I)>(a, b);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick::from(I)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Pick::from(I)...});
#endif
  }
}

struct Neighbour {
  static constexpr int from(int i) { return i ^ 1; }
};

template <class V>
UNRISK_INLINE V swap_neighbours(V v) {
  return shuffle<Neighbour>(v, v);
}

// In runs of Run lanes: a's and b's even runs in turn or, if Odd, their odd ones.
template <int Lanes, int Run, bool Odd>
struct Alternate {
  static constexpr int from(int i) { return (i & Run ? Lanes - Run : 0) + i + Odd * Run; }
};

// Adds each run of Run lanes to its neighbour, and alternates a's sums with b's.
template <int Run, class V>
UNRISK_INLINE V add_runs(V a, V b) {
  constexpr int lanes = sizeof a / sizeof a[0];
  return shuffle<Alternate<lanes, Run, false>>(a, b) + shuffle<Alternate<lanes, Run, true>>(a, b);
}

// Adds a vector's halves until four lanes are left.
template <class T, class V>
UNRISK_INLINE Quad<T> fold(V v) {
  if constexpr (sizeof v == sizeof(Quad<T>)) {
    return v;
  } else {
    typename VectorOf<T, sizeof v / 2>::type halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return fold<T>(halves[0] + halves[1]);
  }
}

// Adds the lanes of each of four vectors into one of four doubles.
template <class T>
UNRISK_INLINE void add_lane_sums(const Vec<T> (&v)[4], double* sums) {
  if constexpr (kLanes<T> == 2) {
    for (int i = 0; i < 4; ++i) sums[i] += v[i][0] + v[i][1];
  } else {
    // Merged at full width first, so that only one vector is left to fold.
    const Quad<T> all = fold<T>(add_runs<2>(add_runs<1>(v[0], v[1]), add_runs<1>(v[2], v[3])));
    Quad<double> total;
    __builtin_memcpy(&total, sums, sizeof total);
    total += __builtin_convertvector(all, Quad<double>);
    __builtin_memcpy(sums, &total, sizeof total);
  }
}

template <class T>
UNRISK_INLINE Vec<T> square_root(Vec<T> v) {
  for (Index i = 0; i < kLanes<T>; ++i) {
    v[i] = sizeof(T) == 4 ? __builtin_sqrtf(v[i]) : __builtin_sqrt(v[i]);
  }
  return v;
}

template <class T>
struct UnsignedOf {
  using type = std::uint32_t;
};
template <>
struct UnsignedOf<double> {
  using type = std::uint64_t;
};
template <class T>
constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
// Adding this rounds to an integer and leaves it in the mantissa's low bits.
template <class T>
constexpr T kRounder = T(3) * (Index{1} << (kMantissaBits<T> - 1));
constexpr double kLog2 = 0.693147180559945309417;

// exp(x) for -80 <= x <= 0, as 2^n times a Taylor series.
template <class T>
UNRISK_INLINE Vec<T> exponential(Vec<T> x) {
  const Vec<T> shifted = x * T(1 / kLog2) + kRounder<T>;
  const Vec<T> rest = x - (shifted - kRounder<T>)*T(kLog2);
  constexpr int degree = sizeof(T) == 4 ? 7 : 13;
  double factorial = sizeof(T) == 4 ? 5040 : 6227020800;
  Vec<T> series = splat(T(1 / factorial));
#pragma GCC unroll 13
  for (int term = degree; term > 0; --term) series = series * rest + T(1 / (factorial /= term));
  // Unsigned, so that the rounder's own bits may be shifted out and the sum may wrap.
  using Bits = Vec<typename UnsignedOf<T>::type>;
  return (Vec<T>)((Bits)series + ((Bits)shifted << kMantissaBits<T>));
}

// log(x) for normal x > 0, as n log 2 plus the atanh series of a mantissa near 1.
template <class T>
UNRISK_INLINE Vec<T> logarithm(Vec<T> x) {
  const Mask<T> offset = (Mask<T>)x - (Mask<T>)splat(T(0.7071067811865476));
  const Mask<T> n = offset >> kMantissaBits<T>;
  const Mask<T> fraction = ((Mask<T>{} + 1) << kMantissaBits<T>)-1;
  const Vec<T> mantissa = (Vec<T>)((Mask<T>)x - (offset & ~fraction));
  const Vec<T> s = (mantissa - T(1)) / (mantissa + T(1));
  Vec<T> series{};
#pragma GCC unroll 11
  for (int power = sizeof(T) == 4 ? 9 : 21; power > 0; power -= 2) {
    series = series * (s * s) + T(2) / power;
  }
  return ((Vec<T>)(n + (Mask<T>)splat(kRounder<T>)) - kRounder<T>)*T(kLog2) + s * series;
}

}  // namespace
}  // namespace unrisk
