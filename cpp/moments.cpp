#include "parallel.hpp"

namespace unrisk {
namespace {

// Copies `rows` rows of `width` values without their padding; returns the end of what it read.
const double* unpad(const double* from, Index rows, Index width, double* to) {
  for (Index i = 0; i < rows; ++i, from += padded(width)) std::copy_n(from, width, to + i * width);
  return from;
}

// Chunks are long where the sums are few, and so quick to make.
OrderedSum sum_over(Index rows, Index size, Index scratch_columns) {
  const Index chunk_rows = std::clamp<Index>((1 << 14) / size, 2, 128) * 1024;
  return {rows, chunk_rows, size, scratch_columns * kColumnPitch};
}

}  // namespace

void third_moment(const Isa& isa, const Matrix* abc, int threads, const Poll& poll, double* sums) {
  const Index ka = abc[0].columns, kb = abc[1].columns, kc = abc[2].columns;
  OrderedSum sum = sum_over(abc->rows, ka * padded(kb * kc), moment_scratch(ka, kb, kc));
  sum.run(threads, poll, [&](Index begin, Index end, char* scratch, double* part) {
    isa.third_moment(abc, begin, end, scratch, part);
    return true;
  });
  unpad(sum.total(), ka, kb * kc, sums);
}

bool score_moments(const Isa& isa, const ScorePass& pass, int threads, const Poll& poll,
                   double* tensor, double* cross, double* partition) {
  const Index k = pass.views->columns;
  OrderedSum sum =
      sum_over(pass.views->rows, k * padded(k * k) + 3 * k * padded(k) + 1, score_scratch(k));
  const bool valid = sum.run(threads, poll, [&](Index begin, Index end, char* scratch, double* to) {
    return isa.score_moments(pass, begin, end, scratch, to);
  });
  const double* rest = unpad(sum.total(), k, k * k, tensor);
  *partition = *unpad(rest, 3 * k, k, cross);
  return valid;
}

}  // namespace unrisk
