# cython: cdivision=True
"""The ``cimport``-able kernels; ``cython_kernels.pxd`` documents them."""

from libc.math cimport INFINITY, fabs

cdef extern from * nogil:
    """
    #include <new>
    #include "kernels.hpp"
    using unrisk::Index;

    template <class Kernel>
    static int status_of(Kernel kernel) {
      try {
        return kernel(*unrisk::instruction_sets().front()) ? 0 : 1;
      } catch (const std::bad_alloc&) {
        return 2;
      }
    }

    static unrisk::Matrix dense(const double* data, Index rows, Index columns) {
      return {reinterpret_cast<const char*>(data), rows, columns, 8 * columns, 8, false};
    }

    static int run_third_sum(const double* a, const double* b, const double* c, Index rows,
                             Index ka, Index kb, Index kc, int threads, double* out) {
      const unrisk::Matrix abc[] = {dense(a, rows, ka), dense(b, rows, kb), dense(c, rows, kc)};
      return status_of([&](const unrisk::Isa& isa) {
        unrisk::third_moment(isa, abc, threads, [] {}, out);
        return true;
      });
    }

    static int run_match(const double* weights, Index rows, Index columns, Index* out) {
      return status_of([&](const unrisk::Isa& isa) {
        return unrisk::match(isa, weights, rows, columns, [] {}, out, nullptr);
      });
    }
    """
    int run_third_sum(const double*, const double*, const double*, int64_t, int64_t, int64_t,
                      int64_t, int, double*)
    int run_match(const double*, int64_t, int64_t, int64_t*)


cdef int third_moment(const double* a, const double* b, const double* c, int64_t rows,
                      int64_t ka, int64_t kb, int64_t kc, int threads,
                      double* out) noexcept nogil:
    cdef int64_t i
    if min(rows, ka, kb, kc, threads) < 1:
        return 1
    cdef int status = run_third_sum(a, b, c, rows, ka, kb, kc, threads, out)
    if status == 0:
        for i in range(ka * kb * kc):
            out[i] /= rows
    return status


cdef int match(const double* weights, int64_t rows, int64_t columns,
               int64_t* column_of) noexcept nogil:
    cdef int64_t i
    if not 0 <= rows <= columns:
        return 1
    for i in range(rows * columns):
        if not (fabs(weights[i]) <= 1e150 or weights[i] == -INFINITY):
            return 1
    return run_match(weights, rows, columns, column_of)
