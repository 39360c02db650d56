// What every binding needs: arrays as plain data, and a kernel's run without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <chrono>
#include <optional>
#include <thread>

#include "kernels.hpp"

namespace unrisk {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Indices = py::array_t<Index>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

inline bool is_single(const py::handle& a) { return py::isinstance<py::array_t<float>>(a); }
inline bool is_float(const py::handle& a) {
  return is_single(a) || py::isinstance<py::array_t<double>>(a);
}

// Of an array whose rows lie along `axis`.
inline Matrix matrix(const py::array& a, int axis = 0) {
  require(is_float(a) && a.ndim() == 2 && a.shape(1 - axis) > 0, "need a matrix of floats");
  return {static_cast<const char*>(a.data()),
          a.shape(axis),
          a.shape(1 - axis),
          a.strides(axis),
          a.strides(1 - axis),
          is_single(a)};
}

// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack,
// which would free our arrays without the GIL. The thread waits instead, as later Pythons' do.
inline void take_gil(PyThreadState* state) {
  struct WaitIfUnwound {
    bool unwound = true;
    ~WaitIfUnwound() {
      while (unwound) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.unwound = false;
}

// Runs kernel(poll) without the GIL. The poll takes it back 20 times a second to notice Ctrl-C.
template <class Kernel>
auto released(Kernel kernel) {
  using Clock = std::chrono::steady_clock;
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() noexcept(false) { take_gil(state); }
  } gil;
  return kernel([&gil, last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return;
    take_gil(gil.state);
    std::optional<py::error_already_set> interrupt;
    if (PyErr_CheckSignals() != 0) interrupt.emplace();
    PyEval_SaveThread();
    if (interrupt) throw *interrupt;
    last = Clock::now();
  });
}

void bind_tables(py::class_<Isa>& backend);

}  // namespace unrisk
