// Python's view of the kernels. kernels/__init__.py validates; kernels/_numpy.py is the twin.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "kernels.hpp"

namespace py = pybind11;
using namespace unrisk;

namespace {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Indices = py::array_t<Index>;

void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

std::vector<Matrix> matrices(const std::vector<py::array>& arrays) {
  std::vector<Matrix> found;
  for (const py::array& a : arrays) {
    const bool single = py::isinstance<py::array_t<float>>(a);
    require(single || py::isinstance<py::array_t<double>>(a), "need float32 or float64");
    require(a.ndim() == 2 && a.shape(1) > 0 && a.shape(0) == arrays[0].shape(0), "unequal shapes");
    found.push_back({static_cast<const char*>(a.data()), a.shape(0), a.shape(1), a.strides(0),
                     a.strides(1), single});
  }
  return found;
}

// Runs kernel(poll) without the GIL. The poll takes it back 20 times a second to notice Ctrl-C.
template <class Kernel>
auto released(Kernel kernel) {
  using Clock = std::chrono::steady_clock;
  py::gil_scoped_release release;
  return kernel([last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return;
    py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last = Clock::now();
  });
}

Doubles third_sum(const Isa& isa, const std::vector<py::array>& arrays, int threads) {
  const auto abc = matrices(arrays);
  require(abc.size() == 3, "need three arrays");
  Doubles sums({abc[0].columns, abc[1].columns, abc[2].columns});
  double* out = sums.mutable_data();
  released([&](const Poll& poll) { third_moment(isa, abc.data(), threads, poll, out); });
  return sums;
}

py::object score_sums(const Isa& isa, const std::vector<py::array>& arrays,
                      const py::object& recipe, int threads) {
  const auto views = matrices(arrays);
  require(views.size() >= 3, "need three views");
  const Index k = views[0].columns;
  for (const Matrix& view : views) require(view.columns == k, "unequal shapes");
  const Doubles centre(recipe.attr("centre")), scale(recipe.attr("scale"));
  require(centre.size() == 3 * k && scale.size() == 3, "the feature map does not fit");
  const auto loss = recipe.attr("loss").cast<std::string>();
  const ScorePass pass{
      views.data(),
      Index(views.size()),
      loss == "log" ? Loss::log : (loss == "squared" ? Loss::squared : Loss::additive),
      recipe.attr("probabilities").cast<bool>(),
      recipe.attr("floor").cast<double>(),
      recipe.attr("tolerance").cast<double>(),
      recipe.attr("limit").cast<double>(),
      centre.data(),
      scale.data()};
  Doubles tensor({k, k, k}), cross({Index{3}, k, k});
  double *to_tensor = tensor.mutable_data(), *to_cross = cross.mutable_data(), partition = 0;
  const bool valid = released([&](const Poll& poll) {
    return score_moments(isa, pass, threads, poll, to_tensor, to_cross, &partition);
  });
  return valid ? py::object(py::make_tuple(tensor, cross, partition)) : py::none();
}

py::tuple power_iterations(const Isa&, const Doubles& tensor, const Doubles& starts,
                           Index max_iterations, double tolerance) {
  require(starts.ndim() == 3 && starts.size() > 0, "need starts");
  const PowerOptions options{starts.shape(2), starts.shape(0), starts.shape(1), max_iterations,
                             tolerance};
  require(tensor.size() == options.size * options.size * options.size, "need a cube");
  Doubles weights(options.rank), vectors({options.rank, options.size}), steps(options.rank);
  Indices iterations(options.rank);
  released([&](const Poll& poll) {
    tensor_power(tensor.data(), starts.data(), options, poll, weights.mutable_data(),
                 vectors.mutable_data(), iterations.mutable_data(), steps.mutable_data());
  });
  return py::make_tuple(weights, vectors, iterations, steps);
}

py::object assign(const Isa& isa, const Doubles& weights, bool with_regrets) {
  require(weights.ndim() == 2 && weights.shape(0) <= weights.shape(1), "need rows <= columns");
  const Index rows = weights.shape(0), columns = weights.shape(1);
  require(!with_regrets || rows == columns, "regrets need a square matrix");
  Indices column_of(rows);
  Doubles regrets(with_regrets ? rows : 0);
  const bool possible = released([&](const Poll& poll) {
    return match(isa, weights.data(), rows, columns, poll, column_of.mutable_data(),
                 with_regrets ? regrets.mutable_data() : nullptr);
  });
  return possible ? py::object(py::make_tuple(column_of, regrets)) : py::none();
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  using py::arg;
  py::class_<Isa>(module, "Backend")
      .def_property_readonly("name", [](const Isa& isa) { return isa.name; })
      .def("third_sum", third_sum, arg("arrays"), arg("threads"))
      .def("score_sums", score_sums, arg("views"), arg("recipe"), arg("threads"))
      .def("power_iterations", power_iterations, arg("tensor"), arg("starts"),
           arg("max_iterations"), arg("tolerance"))
      .def("assign", assign, arg("weights"), arg("with_regrets"));
  module.def("backends", instruction_sets, py::return_value_policy::reference);
}
