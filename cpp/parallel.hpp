// A sum over rows on several threads, with the same bits for any number of them.
// Threads live for one call only, so a forked child inherits nothing that could hang.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "kernels.hpp"

namespace unrisk {

// Cuts the rows into chunks that depend on the shapes alone, and adds the chunks' sums in order.
class OrderedSum {
 public:
  // Adds rows [begin, end) into `sums`; false abandons the whole sum.
  using Chunk = std::function<bool(Index begin, Index end, char* scratch, double* sums)>;

  OrderedSum(Index rows, Index chunk_rows, Index size, Index scratch_bytes)
      : rows_(rows),
        chunk_rows_(chunk_rows),
        chunks_((rows + chunk_rows - 1) / chunk_rows),
        scratch_lines_(scratch_bytes / 64),
        total_(size) {}

  bool run(int threads, const Poll& poll, const Chunk& chunk) {
    const Index memory_allows = kMostBufferBytes / Index(kSlots * sizeof(double) * total_.size());
    const Index count = std::max<Index>(1, std::min({Index(threads), chunks_, memory_allows}));
    slots_.assign(count == 1 ? 1 : count * kSlots, {std::vector<double>(total_.size()), false});
    std::vector<std::vector<Line>> scratch(count, std::vector<Line>(scratch_lines_));
    std::vector<std::thread> helpers;
    helpers.reserve(count);
    try {
      for (Index t = 1; t < count; ++t) {
        helpers.emplace_back([&, t] { work(chunk, [] {}, scratch[t]); });
      }
    } catch (const std::system_error&) {
      // The system has no more threads to give; fewer reach the same result.
    }
    try {
      work(chunk, poll, scratch[0]);
    } catch (...) {
      abandon();
      for (auto& helper : helpers) helper.join();
      throw;
    }
    for (auto& helper : helpers) helper.join();
    return !abandoned_;
  }

  const double* total() const { return total_.data(); }

 private:
  static constexpr Index kSlots = 4;  // per thread: how far one may run ahead of a slow one
  static constexpr Index kMostBufferBytes = Index{1} << 30;
  struct alignas(64) Line {
    char bytes[64];
  };
  struct Slot {
    std::vector<double> sums;
    bool ready;
  };

  Slot& slot(Index chunk) { return slots_[chunk % slots_.size()]; }

  void work(const Chunk& chunk, const Poll& poll, std::vector<Line>& scratch) {
    for (Index c; (c = claim()) < chunks_; poll()) {
      std::vector<double>& sums = slot(c).sums;
      std::fill(sums.begin(), sums.end(), 0.0);
      const Index begin = c * chunk_rows_, end = std::min(rows_, begin + chunk_rows_);
      if (!chunk(begin, end, reinterpret_cast<char*>(scratch.data()), sums.data()))
        return abandon();
      finish(c);
    }
  }

  Index claim() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return abandoned_ || claimed_ < added_ + Index(slots_.size()); });
    return abandoned_ || claimed_ == chunks_ ? chunks_ : claimed_++;
  }

  void finish(Index chunk) {
    std::lock_guard lock(mutex_);
    slot(chunk).ready = true;
    while (slot(added_).ready) {
      Slot& next = slot(added_++);
      for (std::size_t i = 0; i < total_.size(); ++i) total_[i] += next.sums[i];
      next.ready = false;
    }
    freed_.notify_all();
  }

  void abandon() {
    std::lock_guard lock(mutex_);
    abandoned_ = true;
    freed_.notify_all();
  }

  const Index rows_, chunk_rows_, chunks_, scratch_lines_;
  std::vector<double> total_;
  std::vector<Slot> slots_;
  Index claimed_ = 0, added_ = 0;
  bool abandoned_ = false;
  std::mutex mutex_;
  std::condition_variable freed_;
};

}  // namespace unrisk
