// Python's view of the kernels on tables. kernels/_tables.py is their door and holds their twins.
#include <algorithm>

#include "parallel.hpp"
#include "python.hpp"
#include "tables.hpp"

namespace unrisk {
namespace {

template <class T>
using Exact = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Chunks have about so many cells, which is enough work to be worth a thread's start.
constexpr Index kChunkCells = 1 << 16;

Index chunk_rows(Index cells_per_row) {
  return round_up(std::max<Index>(kChunkCells / std::max<Index>(1, cells_per_row), 1), kTableBlock);
}

// Calls work(begin, end, scratch) on every chunk of the rows, without the GIL.
template <class Work>
void for_rows(Index rows, Index cells_per_row, int threads, Index scratch_bytes, Work work) {
  released([&](const Poll& poll) {
    OrderedSum chunks(rows, chunk_rows(cells_per_row), 1, scratch_bytes);
    chunks.run(threads, poll, [&](Index begin, Index end, char* scratch, double*) {
      work(begin, end, scratch);
      return true;
    });
  });
}

// A code indexes a table, so one that is too large must never reach a kernel.
void require_codes(const Exact<Code>& codes, Index bins) {
  Code largest = 0;
  const Code* data = codes.data();
  for (Index i = 0, size = codes.size(); i < size; ++i) largest = std::max(largest, data[i]);
  require(largest < bins, "a code has no bin");
}

Exact<Code> bin_cells(const Isa& isa, const py::array& table, const Doubles& edges,
                      const Exact<Code>& labels, int threads) {
  const Matrix cells = matrix(table);
  require(edges.ndim() == 2 && edges.shape(0) == cells.columns, "need edges for each column");
  require(labels.size() == edges.size() + cells.columns, "need a label for each interval");
  Exact<Code> codes({cells.columns, cells.rows});
  const Binning job{cells, edges.data(), labels.data(), edges.shape(1), codes.mutable_data()};
  for_rows(cells.rows, cells.columns, threads, 0,
           [&](Index begin, Index end, char*) { isa.tables->bin(job, begin, end); });
  return codes;
}

Doubles histograms(const Isa&, const Exact<Code>& codes, const Doubles& weights, Index bins,
                   int threads) {
  require(codes.ndim() == 2 && codes.shape(1) == weights.size(), "need a weight for each row");
  require_codes(codes, bins);
  const Index columns = codes.shape(0), rows = codes.shape(1);
  Doubles sums({columns, bins});
  const Code* all_codes = codes.data();
  const double* by_row = weights.data();
  double* out = sums.mutable_data();
  // Each column is summed by one thread. Neighbouring rows often share a bin, so they go to
  // separate sums, which do not wait for one another.
  constexpr Index kWays = 4;
  released([&](const Poll& poll) {
    OrderedSum chunks(columns, 1 + kChunkCells / (rows + 1), 1, 0);
    chunks.run(threads, poll, [&](Index begin, Index end, char*, double*) {
      for (Index j = begin; j < end; ++j) {
        double parts[kWays][kMostBins] = {};
        const Code* column = all_codes + j * rows;
        Index i = 0;
        for (; i + kWays <= rows; i += kWays) {
          for (Index way = 0; way < kWays; ++way) parts[way][column[i + way]] += by_row[i + way];
        }
        for (; i < rows; ++i) parts[0][column[i]] += by_row[i];
        for (Index b = 0; b < bins; ++b) {
          out[j * bins + b] =
              b < kMostBins ? parts[0][b] + parts[1][b] + parts[2][b] + parts[3][b] : 0;
        }
      }
      return true;
    });
  });
  return sums;
}

Exact<float> lookups(const Isa& isa, const Exact<Code>& codes, const Exact<float>& tables,
                     int threads) {
  require(codes.ndim() == 2 && tables.ndim() == 3 && tables.shape(0) == codes.shape(0),
          "need tables for each column");
  require_codes(codes, tables.shape(2));
  const Index columns = codes.shape(0), rows = codes.shape(1), depth = tables.shape(1);
  Exact<float> terms({columns, depth, rows});
  const Lookups job{codes.data(),    tables.data(),       rows, columns, depth,
                    tables.shape(2), terms.mutable_data()};
  for_rows(rows, columns / 4, threads, 0,
           [&](Index begin, Index end, char*) { isa.tables->lookups(job, begin, end); });
  return terms;
}

Exact<float> additive(const Isa& isa, const py::array& table, const Exact<Code>& codes,
                      const Doubles& lines, const Exact<float>& pieces, int threads) {
  const Matrix cells = matrix(table);
  require(codes.size() == cells.rows * cells.columns, "need a code for each cell");
  require(lines.size() == 4 * cells.columns, "need a line for each column");
  require(pieces.ndim() == 4 && pieces.shape(0) == cells.columns && pieces.shape(2) == 2 &&
              pieces.shape(3) % kQuad == 0,
          "need padded pieces for each column");
  require_codes(codes, pieces.shape(1));
  const Index width = pieces.shape(3);
  Exact<float> sums({cells.rows, width});
  const Additive job{cells,           codes.data(), lines.data(),       pieces.data(),
                     pieces.shape(1), width,        sums.mutable_data()};
  for_rows(cells.rows, cells.columns * width / kQuad, threads, 0,
           [&](Index begin, Index end, char*) { isa.tables->additive(job, begin, end); });
  return sums;
}

Doubles forest(const Isa& isa, const py::array& table, const Exact<Index>& nodes,
               const Doubles& numbers, int threads) {
  const Matrix cells = matrix(table);
  require(numbers.ndim() == 2 && nodes.size() == 3 * numbers.size(), "need three links a node");
  const Index trees = numbers.shape(0), n_nodes = numbers.shape(1);
  require(0 < n_nodes && n_nodes <= kMostNodes, "a tree is too large");
  for (Index i = 0; i < trees * n_nodes; ++i) {
    const Index *node = nodes.data() + 3 * i, own = i % n_nodes;
    const bool is_split = node[0] < cells.columns && own < std::min(node[1], node[2]) &&
                          std::max(node[1], node[2]) < n_nodes;
    require(node[0] < 0 || is_split, "a split needs a column, and children that follow it");
  }
  Doubles sums(cells.rows);
  const Forest job{cells, nodes.data(), numbers.data(), trees, n_nodes, sums.mutable_data()};
  const Index scratch = (cells.columns + n_nodes) * kTableBlock * sizeof(double);
  for_rows(cells.rows, trees, threads, scratch,
           [&](Index begin, Index end, char* own) { isa.tables->forest(job, begin, end, own); });
  return sums;
}

Exact<Code> posterior_bins(const Isa& isa, const Exact<float>& z, const Exact<Code>& seen,
                           const Exact<float>& centres, const Exact<float>& joint,
                           const py::array_t<double>& levels, int threads) {
  const Index rows = seen.size(), bins = centres.size() / 3;
  require(z.size() == 3 * rows && levels.ndim() == 2 && levels.shape(1) == rows && rows > 0,
          "need a z and levels for each row");
  require(0 < bins && bins <= kMostBins && joint.size() == bins * bins, "need a square table");
  require_codes(seen, bins);
  Exact<Code> drawn({Index(levels.shape(0)), rows});
  const Posterior job{z.data(),       seen.data(), centres.data(),      joint.data(),
                      matrix(levels), bins,        drawn.mutable_data()};
  for_rows(rows, bins, threads, 0,
           [&](Index begin, Index end, char*) { isa.tables->posterior(job, begin, end); });
  return drawn;
}

}  // namespace

void bind_tables(py::class_<Isa>& backend) {
  using py::arg;
  backend.def("bin_cells", bin_cells, arg("table"), arg("edges"), arg("labels"), arg("threads"))
      .def("histograms", histograms, arg("codes"), arg("weights"), arg("n_bins"), arg("threads"))
      .def("lookups", lookups, arg("codes"), arg("tables"), arg("threads"))
      .def("additive", additive, arg("table"), arg("codes"), arg("lines"), arg("pieces"),
           arg("threads"))
      .def("forest", forest, arg("table"), arg("nodes"), arg("numbers"), arg("threads"))
      .def("posterior_bins", posterior_bins, arg("z"), arg("seen"), arg("centres"), arg("joint"),
           arg("levels"), arg("threads"));
}

}  // namespace unrisk
