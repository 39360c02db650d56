import importlib.util
from pathlib import Path

import numpy as np
import pytest

import unrisk_fast as ur

CLIENT = """# cython: language_level=3
from libc.stdint cimport int64_t
from unrisk_fast.cython_kernels cimport match, third_moment

def moment(double[:, ::1] x, double[:, :, ::1] out):
    cdef int64_t k = x.shape[1]
    cdef int status
    with nogil:
        status = third_moment(&x[0, 0], &x[0, 0], &x[0, 0], x.shape[0], k, k, k, 2, &out[0, 0, 0])
    return status

def matching(double[:, ::1] weights, int64_t[::1] out):
    cdef int status
    with nogil:
        status = match(&weights[0, 0], weights.shape[0], weights.shape[1], &out[0])
    return status
"""


def test_another_extension_can_cimport_the_kernels(tmp_path):
    pytest.importorskip("unrisk_fast.cython_kernels")
    cythonize = pytest.importorskip("Cython.Build").cythonize
    setuptools = pytest.importorskip("setuptools")
    (source := tmp_path / "client.pyx").write_text(CLIENT)
    # Optimising Cython's generated code would take most of this test's time.
    extension = setuptools.Extension("client", [str(source)], extra_compile_args=["-O0", "-g0"])
    modules = cythonize([extension], include_path=[str(Path(ur.__file__).parents[1])])
    setuptools.Distribution(
        {
            "ext_modules": modules,
            "options": {"build_ext": dict.fromkeys(["build_lib", "build_temp"], str(tmp_path))},
        }
    ).run_command("build_ext")
    spec = importlib.util.spec_from_file_location("client", next(tmp_path.glob("client.*.so")))
    spec.loader.exec_module(client := importlib.util.module_from_spec(spec))

    x = np.random.default_rng(0).normal(size=(500, 3))
    tensor = np.empty((3, 3, 3))
    assert client.moment(x, tensor) == 0
    np.testing.assert_allclose(tensor, np.einsum("ni,nj,nl->ijl", x, x, x) / 500)
    columns = np.empty(2, np.int64)
    assert client.matching(np.array([[1.0, 5], [2, 4]]), columns) == 0
    assert columns.tolist() == [1, 0]
    assert client.matching(np.full((2, 2), np.nan), columns) == 1
