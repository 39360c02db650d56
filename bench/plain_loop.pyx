# cython: language_level=3, boundscheck=False, wraparound=False
"""The moment as anyone would first write it in Cython."""

import numpy as np


def third_moment(const double[:, ::1] a, const double[:, ::1] b, const double[:, ::1] c):
    result = np.zeros((a.shape[1], b.shape[1], c.shape[1]))
    cdef double[:, :, ::1] total = result
    cdef Py_ssize_t row, i, j, l
    cdef double pair
    for row in range(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[1]):
                pair = a[row, i] * b[row, j]
                for l in range(c.shape[1]):
                    total[i, j, l] += pair * c[row, l]
    return result / a.shape[0]
