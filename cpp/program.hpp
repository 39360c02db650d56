// A sweep's program: steps over a block of rows, each of which reads and writes columns of one
// scratch space. kernels/_lazy.py says what each operation means.
#pragma once

#include "types.hpp"

namespace unrisk {

enum class Op {
  // These make values for each row.
  load,
  take,
  add,
  subtract,
  multiply,
  divide,
  at_least,
  abs,
  sqrt,
  log,
  max,
  softmax,
  combine,
  matmul,
  // These are a sweep's results.
  store,
  sum,
  inner,
  outer,
};

// Where some columns start, in values from the start of the scratch space.
struct Places {
  const Index* at;
  Index count;
};

struct Step {
  Op op;
  Places a, b, out;
  const void *weights, *shifts;  // in the program's precision
  Matrix array;                  // to load from, or to store in
  Index first_sum;
  bool symmetric;  // an outer product of which only the tiles that reach i <= j are wanted
};

// Loops take this many vectors at a time, so a block's rows are a multiple of the widest four.
constexpr Index kUnroll = 4;
constexpr Index kRowMultiple = kUnroll * 16;

struct Program {
  const Step* steps;
  Index count, block_rows;
  bool single;
};

}  // namespace unrisk
