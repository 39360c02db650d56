// Python's view of the kernels. kernels/_api.py validates; kernels/_numpy.py is the twin.
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <unordered_map>

#include "python.hpp"

using namespace unrisk;

namespace {

std::vector<Matrix> matrices(const std::vector<py::array>& arrays) {
  std::vector<Matrix> all;
  for (const py::array& a : arrays) {
    all.push_back(matrix(a));
    require(all.back().rows == all.front().rows, "unequal shapes");
  }
  return all;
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
  require(centre.size() == 3 * k && scale.size() == 3, "the squashing does not fit");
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

// Interned once: making a string for each attribute would take longer than a small sweep does.
struct Names {
  static PyObject* of(const char* name) { return PyUnicode_InternFromString(name); }
  PyObject *op = of("op"), *height = of("height"), *inputs = of("inputs"), *data = of("data"),
           *shifts = of("shifts");
  // In the order of `Op`.
  std::vector<PyObject*> ops{
      of("load"),     of("take"),   of("add"),   of("subtract"), of("multiply"), of("divide"),
      of("at_least"), of("abs"),    of("sqrt"),  of("log"),      of("max"),      of("softmax"),
      of("combine"),  of("matmul"), of("store"), of("sum"),      of("inner"),    of("outer")};

  Op op_of(const py::handle name) const {
    auto known = std::find(ops.begin(), ops.end(), name.ptr());
    for (auto at = ops.begin(); known == ops.end() && at != ops.end(); ++at) {
      if (name.equal(py::handle(*at))) known = at;  // an unpickled string is not interned
    }
    require(known != ops.end(), "need a known operation");
    return Op(known - ops.begin());
  }
};

// The nodes behind some `Lazy` objects, each once, and after its inputs.
class Graph {
 public:
  std::vector<Node> nodes;

  Index add(const py::handle& lazy) {
    static const Names kNames;
    if (const auto known = seen_.find(lazy.ptr()); known != seen_.end()) return known->second;
    const auto field = [&](PyObject* name) { return py::getattr(lazy, py::handle(name)); };
    Node node{};
    node.op = kNames.op_of(field(kNames.op));
    node.height = field(kNames.height).cast<Index>();
    const py::tuple inputs = field(kNames.inputs);
    node.inputs.reserve(inputs.size());
    for (const py::handle input : inputs) node.inputs.push_back(add(input));
    const py::object data = field(kNames.data);
    if (node.op == Op::load || node.op == Op::store) {
      require(py::isinstance<py::array>(data), "need an array");
      require(node.op == Op::load || py::array(data).writeable(), "need a writeable array");
      node.array = matrix(data, 1);
    } else if (node.op == Op::take && PyLong_Check(data.ptr())) {
      node.first = data.cast<Index>();
    } else if (node.op == Op::take) {
      node.positions = of_array<Index>(data);
    } else if (!data.is_none()) {
      node.weights = numbers(data), node.shifts = numbers(field(kNames.shifts));
    }
    nodes.push_back(std::move(node));
    return seen_[lazy.ptr()] = nodes.size() - 1;
  }

 private:
  template <class T>
  Span<T> of_array(const py::object& values) {
    using Exact = py::array_t<T, py::array::c_style | py::array::forcecast>;
    const auto array =
        Exact::check_(values) ? py::reinterpret_borrow<Exact>(values) : Exact(values);
    held_.push_back(array);
    return {array.data(), array.size()};
  }

  Span<double> numbers(const py::object& values) {
    if (values.is_none()) return {};
    if (!PyFloat_Check(values.ptr()) && !PyLong_Check(values.ptr()))
      return of_array<double>(values);
    return {&scalars_.emplace_back(values.cast<double>()), 1};
  }

  std::unordered_map<PyObject*, Index> seen_;
  std::vector<py::object> held_;
  std::deque<double> scalars_;
};

std::vector<Doubles> sweep_rows(const Isa& isa, const py::tuple& results, Index rows, bool wide,
                                int threads) {
  Graph graph;
  std::vector<Doubles> sums;
  for (const py::handle result : results) {
    Node& node = graph.nodes[graph.add(result)];
    require(node.op >= Op::store && !node.sums, "need distinct results");
    node.sums = sums.emplace_back(node.height).mutable_data();
  }
  released([&](const Poll& poll) { sweep(isa, graph.nodes, rows, !wide, threads, poll); });
  return sums;
}

// A few rows of each source as (rows, sources, k) doubles; None unless they are plainly valid.
py::object few_rows(const Isa&, const py::sequence& sources, Index k, Index most_rows,
                    bool probabilities, double limit) {
  const Index width = sources.size();
  std::vector<double> values;
  for (Index v = 0; v < width; ++v) {
    if (!is_float(sources[v])) return py::none();
    const py::array a = sources[v];
    const bool column = a.ndim() == 1 && k == 2;
    if (!column && (a.ndim() != 2 || a.shape(1) != k)) return py::none();
    const Index rows = a.shape(0), step = column ? 0 : a.strides(1);
    if (v == 0 && rows <= most_rows) values.resize(rows * width * k);
    if (rows == 0 || Index(values.size()) != rows * width * k) return py::none();
    for (Index r = 0; r < rows; ++r) {
      double *row = &values[(r * width + v) * k], total = 0;
      for (Index j = 0; j < k; ++j) {
        const char* cell = static_cast<const char*>(a.data()) + r * a.strides(0) + j * step;
        float single;
        if (a.itemsize() == 4) std::memcpy(&single, cell, 4), row[j] = single;
        if (a.itemsize() == 8) std::memcpy(row + j, cell, 8);
        if (column && j == 0) row[0] = probabilities ? 1 - row[0] : 0;
        if (!(probabilities ? row[j] >= 0 : std::abs(row[j]) <= limit)) return py::none();
        total += row[j];
      }
      if (probabilities && !(std::abs(total - 1) <= limit)) return py::none();
    }
  }
  return py::bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double));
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
  // pybind11 lets go of the GIL when it first needs NumPy. In a daemon thread at exit, taking it
  // back would abort the process, so that first time is now.
  py::dtype::of<double>();
  py::class_<Isa> backend(module, "Backend");
  bind_tables(backend);
  backend.def_property_readonly("name", [](const Isa& isa) { return isa.name; })
      .def("third_sum", third_sum, arg("arrays"), arg("threads"))
      .def("score_sums", score_sums, arg("views"), arg("recipe"), arg("threads"))
      .def("sweep", sweep_rows, arg("results"), arg("n_rows"), arg("double"), arg("threads"))
      .def("few_rows", few_rows, arg("sources"), arg("k"), arg("most_rows"), arg("probabilities"),
           arg("limit"))
      .def("power_iterations", power_iterations, arg("tensor"), arg("starts"),
           arg("max_iterations"), arg("tolerance"))
      .def("assign", assign, arg("weights"), arg("with_regrets"));
  module.def("backends", instruction_sets, py::return_value_policy::reference);
}
