// Turns a graph of operations into a program over a small scratch space, and runs it on threads.
#include <map>
#include <stdexcept>

#include "parallel.hpp"

namespace unrisk {
namespace {

using Table = std::vector<Index>;

constexpr Index kCacheBytes = 1 << 17;   // for a block's columns: a part of any recent CPU's L2
constexpr Index kLongBlockBytes = 2048;  // a column's, where large tiles must pay for their sums
constexpr Index kLargeOuter = 1024;      // entries
constexpr Index kChunkWork = 1 << 20;    // operations on values, beside which a thread is cheap

void require(bool condition) {
  if (!condition) throw std::invalid_argument("an operation's shapes do not fit");
}

bool is_result(Op op) { return op >= Op::store; }

// `count` entries of `from`, repeated as often as that takes.
template <class To, class From>
std::vector<To> tiled(const std::vector<From>& from, Index count) {
  require(!from.empty() && count % from.size() == 0);
  std::vector<To> to;
  for (to.reserve(count); Index(to.size()) < count;) to.insert(to.end(), from.begin(), from.end());
  return to;
}

template <class T>
class Plan {
 public:
  Plan(const std::vector<Node>& nodes, Index rows) : nodes_(nodes), rows_(rows) {
    allocate();
    bool large_outer = false;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      add_step(nodes[i], columns_[i]);
      large_outer |= nodes[i].op == Op::outer && sums_of(steps_.back()) >= kLargeOuter;
    }
    const Index bytes = large_outer ? kLongBlockBytes : kCacheBytes / n_columns_;
    block_rows_ = round_up(std::clamp<Index>(bytes, 1, kLongBlockBytes) / sizeof(T), kRowMultiple);
    block_rows_ = std::max(block_rows_, kRowMultiple);
    pitch_ = block_rows_ + 64 / sizeof(T);  // so that columns spread over the cache's sets
    for (Table& table : tables_) {
      for (Index& place : table) place *= pitch_;
    }
  }

  void run(const Isa& isa, int threads, const Poll& poll) const {
    const Program program{steps_.data(), Index(steps_.size()), block_rows_, sizeof(T) == 4};
    // Adding a chunk's sums must also be cheap beside making them.
    const Index chunk_rows = round_up(std::max(kChunkWork, 128 * n_sums_) / work_ + 1, block_rows_);
    OrderedSum sum(rows_, chunk_rows, n_sums_ + 1, n_columns_ * pitch_ * sizeof(T));
    sum.run(threads, poll, [&](Index begin, Index end, char* scratch, double* sums) {
      isa.sweep(program, begin, end, scratch, sums);
      return true;
    });
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (sums_of(steps_[i]))
        read_sums(steps_[i], sum.total() + steps_[i].first_sum, nodes_[i].sums);
    }
  }

 private:
  // Gives each node its columns, and hands them on once nothing reads them any more.
  void allocate() {
    const Index n = nodes_.size();
    std::vector<Index> last_use(n);
    for (Index i = n; i-- > 0;) {
      const Index until = nodes_[i].op == Op::take ? last_use[i] : i;
      for (Index input : nodes_[i].inputs) last_use[input] = std::max(last_use[input], until);
    }
    std::multimap<Index, Index> owners;  // by last use
    Table spare;
    columns_.resize(n);
    for (Index i = 0; i < n; ++i) {
      for (auto at = owners.begin(); at != owners.end() && at->first < i; at = owners.erase(at)) {
        spare.insert(spare.end(), columns_[at->second].rbegin(), columns_[at->second].rend());
      }
      if (nodes_[i].op == Op::take) {
        columns_[i] = taken(nodes_[i]);
      } else if (!is_result(nodes_[i].op)) {
        for (Index c = 0; c < nodes_[i].height; ++c) {
          columns_[i].push_back(spare.empty() ? n_columns_++ : spare.back());
          if (!spare.empty()) spare.pop_back();
        }
        owners.emplace(last_use[i], i);
      }
    }
  }

  Table taken(const Node& node) const {
    Table all, chosen;
    for (Index input : node.inputs)
      all.insert(all.end(), columns_[input].begin(), columns_[input].end());
    for (Index position : node.positions) chosen.push_back(all.at(position));
    return node.positions.empty() ? all : chosen;
  }

  void add_step(const Node& node, const Table& out) {
    Table a, b;
    if (!node.inputs.empty()) a = columns_[node.inputs.front()], b = columns_[node.inputs.back()];
    const Index height = node.height, width = a.size();
    Index n_weights = 0, n_shifts = 0;
    require(height > 0 && (node.op == Op::load) == a.empty());
    switch (node.op) {
      case Op::load:
      case Op::store:
        require(node.array.rows == rows_ && node.array.columns == height);
        require(node.op == Op::load || width == height);
        break;
      case Op::take:
        require(Index(out.size()) == height);
        break;
      case Op::max:
        require(height == 1);
        break;
      case Op::softmax:
        require(height == width + 1), n_weights = 1;
        break;
      case Op::combine:
        require(width % height == 0), n_weights = width, n_shifts = height;
        break;
      case Op::matmul:
        n_weights = height * width;
        break;
      case Op::outer:
        require(height == width * Index(b.size()));
        break;
      default:
        a = tiled<Index>(a, height), b = tiled<Index>(b, height), n_weights = node.op == Op::log;
    }
    const bool symmetric = node.op == Op::outer && a == b;
    steps_.push_back({node.op, kept(a), kept(b), kept(out), kept(node.weights, n_weights),
                      kept(node.shifts, n_shifts), node.array, n_sums_, symmetric});
    n_sums_ += sums_of(steps_.back());
    // In a tile, four products take as long as one other operation.
    if (node.op == Op::matmul || node.op == Op::outer) work_ += std::max(height, n_weights) / 4;
    if (node.op != Op::take) work_ += width + out.size();
  }

  Places kept(Table table) {
    const Index count = table.size();
    if (count) table.resize(padded(count), table.back());
    return {tables_.emplace_back(std::move(table)).data(), count};
  }

  const T* kept(const std::vector<double>& numbers, Index count) {
    return count ? numbers_.emplace_back(tiled<T>(numbers, count)).data() : nullptr;
  }

  static Index sums_of(const Step& step) {
    if (step.op == Op::outer) return step.a.count * padded(step.b.count);
    return step.op == Op::sum || step.op == Op::inner ? padded(step.a.count) : 0;
  }

  static void read_sums(const Step& step, const double* from, double* to) {
    const Index height = step.a.count;
    if (step.op != Op::outer) {
      std::copy_n(from, height, to);
      return;
    }
    const auto entry = [&](Index i, Index j) {
      return from[(j / kTile * height + i) * kTile + j % kTile];
    };
    for (Index i = 0; i < height; ++i) {
      for (Index j = 0; j < step.b.count; ++j)
        *to++ = step.symmetric && j < i ? entry(j, i) : entry(i, j);
    }
  }

  const std::vector<Node>& nodes_;
  const Index rows_;
  Index n_columns_ = 0, n_sums_ = 0, work_ = 1, block_rows_ = 0, pitch_ = 0;
  std::vector<Table> columns_, tables_;  // by node; and as the steps point to them
  std::vector<std::vector<T>> numbers_;
  std::vector<Step> steps_;
};

}  // namespace

void sweep(const Isa& isa, const std::vector<Node>& nodes, Index rows, bool single, int threads,
           const Poll& poll) {
  if (single) return Plan<float>(nodes, rows).run(isa, threads, poll);
  Plan<double>(nodes, rows).run(isa, threads, poll);
}

}  // namespace unrisk
