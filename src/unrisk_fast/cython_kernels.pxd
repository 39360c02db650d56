# The moment and matching kernels, for other compiled extensions. Arrays are C-contiguous.
# Each function returns 0 on success, 1 for bad input, and 2 if memory ran out.
from libc.stdint cimport int64_t

# out (ka x kb x kc) = the mean over rows of the outer product of a, b and c.
cdef int third_moment(const double* a, const double* b, const double* c, int64_t rows,
                      int64_t ka, int64_t kb, int64_t kc, int threads,
                      double* out) noexcept nogil

# column_of[row] in the matching of greatest weight, for rows <= columns. -inf forbids a pair.
# NaN, +inf, a magnitude over 1e150 and a matrix with no full matching are bad input.
cdef int match(const double* weights, int64_t rows, int64_t columns,
               int64_t* column_of) noexcept nogil
