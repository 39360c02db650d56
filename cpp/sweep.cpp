// Turns a graph of operations into a program over a small scratch space, and runs it on threads.
#include <memory>
#include <stdexcept>
#include <utility>

#include "parallel.hpp"

namespace unrisk {
namespace {

constexpr Index kCacheBytes = 1 << 18;   // for a block's columns: a part of any recent CPU's L2
constexpr Index kLongBlockBytes = 2048;  // a column's, where large tiles must pay for their sums
constexpr Index kShortBlockRows = 2 * kRowMultiple;  // over fewer, summing the lanes takes longest
constexpr Index kLargeOuter = 1024;                  // entries
constexpr Index kChunkWork = 1 << 20;   // operations on values, beside which a lock is cheap
constexpr Index kThreadWork = 1 << 22;  // and so is starting a thread

void require(bool condition) {
  if (!condition) throw std::invalid_argument("an operation's shapes do not fit");
}

bool is_result(Op op) { return op >= Op::store; }

// Hands out memory that stays put until the end. A plan has hundreds of tiny tables.
template <class T>
class Arena {
 public:
  T* take(Index count) {
    if (count > room_) {
      room_ = std::max<Index>(count, 2048);
      next_ = blocks_.emplace_back(new T[room_]).get();
    }
    room_ -= count, next_ += count;
    return next_ - count;
  }

 private:
  std::vector<std::unique_ptr<T[]>> blocks_;
  T* next_ = nullptr;
  Index room_ = 0;
};

template <class T>
class Plan {
 public:
  Plan(const std::vector<Node>& nodes, Index rows) : nodes_(nodes), rows_(rows) {
    allocate();
    const bool large_outer = std::any_of(nodes.begin(), nodes.end(), [](const Node& node) {
      return node.op == Op::outer && node.height >= kLargeOuter;
    });
    const Index bytes = large_outer ? kLongBlockBytes : kCacheBytes / n_columns_;
    block_rows_ = round_up(std::clamp<Index>(bytes, 1, kLongBlockBytes) / sizeof(T), kRowMultiple);
    block_rows_ = std::max(block_rows_, kShortBlockRows);
    pitch_ = block_rows_ + 64 / sizeof(T);  // so that columns spread over the cache's sets
    steps_.reserve(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) add_step(nodes[i], columns_[i]);
  }

  void run(const Isa& isa, int threads, const Poll& poll) const {
    const Program program{steps_.data(), Index(steps_.size()), block_rows_, sizeof(T) == 4};
    // Adding a chunk's sums must also be cheap beside making them.
    const Index chunk_rows = round_up(std::max(kChunkWork, 128 * n_sums_) / work_ + 1, block_rows_);
    OrderedSum sum(rows_, chunk_rows, n_sums_ + 1, n_columns_ * pitch_ * sizeof(T));
    threads = int(std::clamp<double>(double(rows_) * work_ / kThreadWork, 1, threads));
    sum.run(threads, poll, [&](Index begin, Index end, char* scratch, double* sums) {
      isa.sweep(program, begin, end, scratch, sums);
      return true;
    });
    auto step = steps_.begin();
    for (const Node& node : nodes_) {
      if (node.op == Op::take) continue;
      if (sums_of(*step)) read_means(*step, sum.total() + step->first_sum, node.sums);
      ++step;
    }
  }

 private:
  using Columns = Span<Index>;

  // Gives each node its columns, and hands them on once nothing reads them any more.
  void allocate() {
    const Index n = nodes_.size();
    // For each node, a linked list of those whose last reader it is.
    std::vector<Index> last_use(n), first_freed(n, -1), next_freed(n), spare;
    for (Index i = n; i-- > 0;) {
      const Index until = nodes_[i].op == Op::take ? last_use[i] : i;
      for (Index input : nodes_[i].inputs) last_use[input] = std::max(last_use[input], until);
    }
    columns_.resize(n);
    for (Index i = 0; i < n; ++i) {
      const Node& node = nodes_[i];
      require(node.height > 0 && (node.op == Op::load) == node.inputs.empty());
      if (node.op == Op::take) {
        columns_[i] = taken(node);
      } else if (!is_result(node.op)) {
        Index* own = indices_.take(node.height);
        for (Index c = 0; c < node.height; ++c) {
          own[c] = spare.empty() ? n_columns_++ : spare.back();
          if (!spare.empty()) spare.pop_back();
        }
        columns_[i] = {own, node.height};
        next_freed[i] = std::exchange(first_freed[last_use[i]], i);
      }
      for (Index freed = first_freed[i]; freed >= 0; freed = next_freed[freed]) {
        for (Index c = columns_[freed].count; c-- > 0;) spare.push_back(columns_[freed].data[c]);
      }
    }
  }

  Columns taken(const Node& node) {
    Columns all = columns_[node.inputs.front()];
    if (node.inputs.size() > 1) {
      Index count = 0;
      for (Index input : node.inputs) count += columns_[input].count;
      Index* to = indices_.take(count);
      all = {to, count};
      for (Index input : node.inputs)
        to = std::copy_n(columns_[input].data, columns_[input].count, to);
    }
    if (!node.positions.data) {
      require(node.first >= 0 && node.first <= all.count - node.height);
      return {all.data + node.first, node.height};
    }
    require(node.positions.count == node.height);
    Index* chosen = indices_.take(node.height);
    for (Index c = 0; c < node.height; ++c) {
      const Index position = node.positions.data[c];
      require(position >= 0 && position < all.count);
      chosen[c] = all.data[position];
    }
    return {chosen, node.height};
  }

  void add_step(const Node& node, Columns out) {
    if (node.op == Op::take) return;
    Columns a{}, b{};
    if (!node.inputs.empty()) a = columns_[node.inputs.front()], b = columns_[node.inputs.back()];
    const Index height = node.height, width = a.count;
    Index n_a = width, n_b = 0, n_weights = 0, n_shifts = 0;
    switch (node.op) {
      case Op::load:
      case Op::store:
        require(node.array.rows == rows_ && node.array.columns == height);
        require(node.op == Op::load || width == height);
        break;
      case Op::max:
        require(height == 1);
        break;
      case Op::softmax:
        require(height == width + 1), n_weights = 1;
        break;
      case Op::combine:
        require(width > 0 && width % height == 0), n_weights = width, n_shifts = height;
        break;
      case Op::matmul:
        n_weights = height * width;
        break;
      case Op::outer:
        require(height == width * b.count), n_b = b.count;
        break;
      default:
        n_a = n_b = height, n_weights = node.op == Op::log;
    }
    require(node.op == Op::load || width > 0);
    const bool symmetric =
        node.op == Op::outer && std::equal(a.begin(), a.end(), b.begin(), b.end());
    steps_.push_back({node.op, places(a, n_a), places(b, n_b), places(out, out.count),
                      numbers(node.weights, n_weights), numbers(node.shifts, n_shifts), node.array,
                      n_sums_, symmetric});
    n_sums_ += sums_of(steps_.back());
    // In a tile, four products take as long as one other operation.
    if (node.op == Op::matmul || node.op == Op::outer) work_ += std::max(height, n_weights) / 4;
    work_ += n_a + out.count;
  }

  // `count` entries of `from`, repeated as often as that takes.
  template <class To, class From>
  static To* tiled(Span<From> from, Index count, To* to, From factor) {
    require(from.count > 0 && count % from.count == 0);
    for (Index at = 0; at < count; at += from.count) {
      for (Index i = 0; i < from.count; ++i) to[at + i] = To(from.data[i] * factor);
    }
    return to;
  }

  Places places(Columns columns, Index count) {
    if (!count) return {};
    Index* at = tiled(columns, count, indices_.take(padded(count)), pitch_);
    std::fill(at + count, at + padded(count), at[count - 1]);
    return {at, count};
  }

  const T* numbers(Span<double> values, Index count) {
    return count ? tiled(values, count, numbers_.take(count), 1.0) : nullptr;
  }

  static Index sums_of(const Step& step) {
    if (step.op == Op::outer) return step.a.count * padded(step.b.count);
    return step.op == Op::sum || step.op == Op::inner ? padded(step.a.count) : 0;
  }

  void read_means(const Step& step, const double* from, double* to) const {
    const Index height = step.a.count;
    if (step.op != Op::outer) {
      for (Index i = 0; i < height; ++i) to[i] = from[i] / rows_;
      return;
    }
    const auto entry = [&](Index i, Index j) {
      return from[(j / kTile * height + i) * kTile + j % kTile] / rows_;
    };
    for (Index i = 0; i < height; ++i) {
      for (Index j = 0; j < step.b.count; ++j)
        *to++ = step.symmetric && j < i ? entry(j, i) : entry(i, j);
    }
  }

  const std::vector<Node>& nodes_;
  const Index rows_;
  Index n_columns_ = 0, n_sums_ = 0, work_ = 1, block_rows_ = 0, pitch_ = 0;
  std::vector<Columns> columns_;  // by node
  Arena<Index> indices_;
  Arena<T> numbers_;
  std::vector<Step> steps_;
};

}  // namespace

void sweep(const Isa& isa, const std::vector<Node>& nodes, Index rows, bool single, int threads,
           const Poll& poll) {
  if (single) return Plan<float>(nodes, rows).run(isa, threads, poll);
  Plan<double>(nodes, rows).run(isa, threads, poll);
}

}  // namespace unrisk
