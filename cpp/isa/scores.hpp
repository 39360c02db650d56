// The sketch's fused pass: validate, centre, squash, add the moments and A(x).
// kernels/_numpy.py states the same computation plainly.
#pragma once

#include "tile.hpp"

namespace unrisk {
namespace {

template <class T>
class ScoreBlock {
 public:
  ScoreBlock(const ScorePass& pass, char* scratch) : pass_(pass), k_(pass.views->columns) {
    pairs_ = carve<T>(scratch, kTile);
    level_ = carve<T>(scratch, 1)[0];
    spare_ = carve<T>(scratch, k_);
    sum_ = carve<T>(scratch, k_);
    for (auto& columns : scores_) columns = carve<T>(scratch, k_);
    // A cross moment's last tile reads up to three columns past its columns, and is ignored.
    for (auto& columns : squashed_) columns = carve<T>(scratch, k_);
    for (Index i = 0; i < kLanes<T>; ++i) lane_[i] = T(i);
  }

  bool add(Index begin, Index rows, const NextBlock& next, double* sums) {
    rows_ = rows;
    for (Index v = 0; v < pass_.n_views; ++v) {
      const Columns<T> x = v < 3 ? scores_[v] : spare_;
      pack(pass_.views[v], begin, rows, x);
      if (!(pass_.probabilities ? take_logarithms(x) : within_limit(x))) return false;
      centre(x, v);
    }
    double* cross = sums + k_ * padded(k_ * k_);
    cross[3 * k_ * padded(k_)] += partition();
    for (int g = 0; g < 3; ++g) {
      squash(g);
      for (Index j = 0; j < k_; j += kTile) {
        add_products(spare_, squashed_[g].part(j, kTile), rows, cross + g * k_ * padded(k_) + j,
                     padded(k_));
      }
    }
    add_outer_products(squashed_[0], squashed_[1], squashed_[2], pairs_, rows, sums, next);
    return true;
  }

 private:
  // False in the lanes that pad the last vector.
  Mask<T> real(Index r) const { return lane_ < T(rows_ - r); }

  static bool all(Mask<T> mask) {
    for (Index i = 0; i < kLanes<T>; ++i) {
      if (!mask[i]) return false;
    }
    return true;
  }

  // NaN fails every comparison, and so every check.
  bool within_limit(Columns<T> x) const {
    const T limit = T(pass_.limit);
    Mask<T> valid = ~Mask<T>{};
    for (Index j = 0; j < x.count; ++j) {
      for (Index r = 0; r < rows_; r += kLanes<T>) {
        const Vec<T> value = load(x[j] + r);
        valid &= larger(value, -value) <= limit;
      }
    }
    return all(valid);
  }

  bool take_logarithms(Columns<T> x) const {
    const Vec<T> floor = splat(T(pass_.floor));
    Mask<T> valid = ~Mask<T>{};
    for (Index r = 0; r < rows_; r += kLanes<T>) {
      Vec<T> excess = splat(T(-1));
      for (Index j = 0; j < x.count; ++j) {
        const Vec<T> p = load(x[j] + r);
        valid &= p >= T(0);
        excess += p;
        store(x[j] + r, logarithm<T>(larger(p, floor)));
      }
      valid &= (larger(excess, -excess) <= T(pass_.tolerance)) | ~real(r);
    }
    return all(valid);
  }

  // Moves each row's mean into level_, and the rest into the view's group.
  void centre(Columns<T> x, Index view) const {
    const Columns<T> group = scores_[view % 3];
    for (Index r = 0; r < rows_; r += kLanes<T>) {
      const Vec<T> first = load(x[0] + r);  // taken off first, so that a large offset costs no bits
      Vec<T> mean{};
      for (Index j = 1; j < x.count; ++j) mean += load(x[j] + r) - first;
      mean /= T(x.count);
      for (Index j = 0; j < x.count; ++j) {
        const Vec<T> h = load(x[j] + r) - first - mean;
        store(group[j] + r, view < 3 ? h : h + load(group[j] + r));
      }
      store(level_ + r, view == 0 ? first + mean : first + mean + load(level_ + r));
    }
  }

  // Fills sum_, and returns the block's total of A(x) for the centred scores.
  double partition() const {
    const Index k = k_;
    const Columns<T> sum = sum_, a = scores_[0], b = scores_[1], c = scores_[2];
    Vec<T> total{};
    for (Index r = 0; r < rows_; r += kLanes<T>) {
      Vec<T> top{}, value{};
      for (Index j = 0; j < k; ++j) {
        const Vec<T> s = load(a[j] + r) + load(b[j] + r) + load(c[j] + r);
        store(sum[j] + r, s);
        top = larger(top, s);
      }
      const Vec<T> level = load(level_ + r);
      if (pass_.loss == Loss::log) {
        // Below -80, a term no longer changes a sum with 1.
        for (Index j = 0; j < k; ++j)
          value += exponential<T>(larger(load(sum[j] + r) - top, splat(T(-80))));
        value = top + logarithm<T>(value);
      } else if (pass_.loss == Loss::squared) {
        for (Index j = 0; j < k; ++j) value += load(sum[j] + r) * load(sum[j] + r);
        value += level * (T(k) * level - T(2)) + T(1);
      } else {
        value = -level;
      }
      total += real(r) ? value : Vec<T>{};
    }
    return lane_sum<T>(total);
  }

  // Fills squashed_[g] from the group's scores, and spare_ with the other groups' scores.
  void squash(int g) const {
    const Index k = k_;
    const Columns<T> h = scores_[g], z = squashed_[g], sum = sum_, others = spare_;
    const double* centre = pass_.centre + g * k;
    const T scale = T(pass_.scale[g]);
    for (Index r = 0; r < rows_; r += kLanes<T>) {
      Vec<T> norm = splat(scale * scale);
      for (Index j = 0; j < k; ++j) {
        const Vec<T> score = load(h[j] + r), u = score - T(centre[j]);
        store(others[j] + r, load(sum[j] + r) - score);
        store(z[j] + r, u);
        norm += u * u;
      }
      const Vec<T> one = real(r) ? splat(T(1)) : Vec<T>{}, shrink = one / square_root<T>(norm);
      for (Index j = 0; j < k - 1; ++j) store(z[j] + r, load(z[j] + r) * shrink);
      store(z[k - 1] + r, one);
    }
  }

  const ScorePass& pass_;
  const Index k_;
  Index rows_ = 0;
  Vec<T> lane_;
  T* level_;
  Columns<T> pairs_, spare_, sum_, scores_[3], squashed_[3];
};

template <class T>
bool score_moments_in(const ScorePass& pass, Index begin, Index end, char* scratch, double* sums) {
  ScoreBlock<T> block(pass, scratch);
  bool valid = true;
  for_each_block<T>(pass.views, pass.n_views, begin, end,
                    [&](Index at, Index rows, const NextBlock& next) {
                      valid = valid && block.add(at, rows, next, sums);
                    });
  return valid;
}

// float32 scores are multiplied in float32 within a block; blocks are always summed in double.
bool score_moments(const ScorePass& pass, Index begin, Index end, char* scratch, double* sums) {
  bool single = true;
  for (Index v = 0; v < pass.n_views; ++v) single = single && pass.views[v].single;
  return single ? score_moments_in<float>(pass, begin, end, scratch, sums)
                : score_moments_in<double>(pass, begin, end, scratch, sums);
}

}  // namespace
}  // namespace unrisk
