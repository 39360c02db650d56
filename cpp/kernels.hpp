// The kernels, over the caller's buffers. Outputs are C-contiguous. Nothing here knows Python.
#pragma once

#include <functional>
#include <vector>

#include "program.hpp"

namespace unrisk {

// Called now and then on the calling thread. It may throw to abandon the work.
using Poll = std::function<void()>;

// The instruction sets that this CPU can run, fastest first.
const std::vector<const Isa*>& instruction_sets();

// sums (ka x kb x kc) = the sum over rows of the outer product of abc[0], abc[1] and abc[2].
void third_moment(const Isa& isa, const Matrix* abc, int threads, const Poll& poll, double* sums);

// Sums over rows: tensor (k x k x k), cross (3 x k x k) and A(x). False if a score is not valid.
bool score_moments(const Isa& isa, const ScorePass& pass, int threads, const Poll& poll,
                   double* tensor, double* cross, double* partition);

template <class T>
struct Span {
  const T* data;
  Index count;
  const T* begin() const { return data; }
  const T* end() const { return data + count; }
};

// One operation of a sweep. Its inputs are earlier nodes.
struct Node {
  Op op;
  Index height;
  std::vector<Index> inputs;
  Span<Index> positions;  // for `take`; without any, it takes a run from `first`
  Index first;
  Span<double> weights, shifts;
  Matrix array;  // rows x height
  double* sums;  // where a mean over the rows goes
};

// One fused pass over the rows, in float32 if `single`; blocks are always summed in double.
void sweep(const Isa& isa, const std::vector<Node>& nodes, Index rows, bool single, int threads,
           const Poll& poll);

struct PowerOptions {
  Index size, rank, restarts, max_iterations;
  double tolerance;
};

// The robust tensor power method on a symmetric tensor, from starts (rank x restarts x size).
// For each component: its weight, its vector (a row), its iterations and its last step's length.
void tensor_power(const double* tensor, const double* starts, const PowerOptions& options,
                  const Poll& poll, double* weights, double* vectors, Index* iterations,
                  double* steps);

// Each row's column in a matching of greatest weight, for rows <= columns; -inf forbids a pair.
// False if every matching uses a forbidden pair. `regrets`, if not null, needs a square matrix,
// and gets for each row the weight lost by the best matching that gives it another column.
bool match(const Isa& isa, const double* weights, Index rows, Index columns, const Poll& poll,
           Index* column_of, double* regrets);

}  // namespace unrisk
