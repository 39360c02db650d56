// The Hungarian method by shortest augmenting paths: O(rows^2 x columns).
//
// The duals keep profit[row] + price[column] >= weight, with equality on matched pairs, so the
// slacks are non-negative edge lengths for Dijkstra's search.
#include <algorithm>
#include <limits>

#include "kernels.hpp"

namespace unrisk {
namespace {

constexpr Index kNone = -1;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Matcher {
 public:
  Matcher(const Isa& isa, const double* weights, Index rows, Index columns, Index* column_of)
      : isa_(isa),
        weights_(weights),
        columns_(columns),
        column_of_(column_of),
        profit_(rows),
        price_(columns),
        distance_(columns),
        row_of_(columns, kNone),
        previous_(columns) {}

  bool add_row(Index start) {
    std::fill(distance_.begin(), distance_.end(), kInfinity);
    if (!search(start, nearest_from(start, 0), kNone)) return false;
    const double length = settled_.back().distance;
    profit_[start] -= length;
    for (const auto [column, distance] : settled_) {
      price_[column] += length - distance;
      if (row_of_[column] != kNone) profit_[row_of_[column]] -= length - distance;
    }
    column_of_[start] = kNone;
    for (Index column = settled_.back().column; column != kNone;) {
      const Index row = row_of_[column] = previous_[column];
      std::swap(column_of_[row], column);
    }
    return true;
  }

  // The length of the shortest cycle that leaves `row` by another column and returns to its own.
  double regret(Index row) {
    const Index own = column_of_[row];
    std::fill(distance_.begin(), distance_.end(), kInfinity);
    std::vector<double> others(weights_ + row * columns_, weights_ + (row + 1) * columns_);
    others[own] = -kInfinity;
    const bool has_path = search(row, relax(others.data(), row, 0), own);
    return has_path ? std::max(0.0, settled_.back().distance) : kInfinity;
  }

 private:
  struct Settled {
    Index column;
    double distance;
  };

  Index relax(const double* weights, Index row, double distance) {
    return isa_.relax(weights, price_.data(), distance + profit_[row], row, columns_,
                      distance_.data(), previous_.data());
  }

  Index nearest_from(Index row, double distance) {
    return relax(weights_ + row * columns_, row, distance);
  }

  // Settles columns until it meets one whose owner is `start` or nobody. Each step settles one
  // more column, so neither ties nor rounding can make it loop.
  bool search(Index start, Index column, Index goal) {
    settled_.clear();
    while (column != kNone) {
      if (goal != kNone && distance_[goal] <= distance_[column]) column = goal;
      settled_.push_back({column, distance_[column]});
      distance_[column] = std::numeric_limits<double>::quiet_NaN();
      const Index owner = row_of_[column];
      if (owner == kNone || owner == start) return true;
      column = nearest_from(owner, settled_.back().distance);
    }
    return false;
  }

  const Isa& isa_;
  const double* weights_;
  const Index columns_;
  Index* column_of_;
  std::vector<double> profit_, price_, distance_;
  std::vector<Index> row_of_, previous_;
  std::vector<Settled> settled_;
};

}  // namespace

bool match(const Isa& isa, const double* weights, Index rows, Index columns, const Poll& poll,
           Index* column_of, double* regrets) {
  Matcher matcher(isa, weights, rows, columns, column_of);
  for (Index row = 0; row < rows; ++row, poll()) {
    if (!matcher.add_row(row)) return false;
  }
  for (Index row = 0; regrets && row < rows; ++row, poll()) regrets[row] = matcher.regret(row);
  return true;
}

}  // namespace unrisk
