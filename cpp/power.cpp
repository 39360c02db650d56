// Algorithm 1 of Anandkumar, Ge, Hsu, Kakade and Telgarsky, "Tensor decompositions for learning
// latent variable models".
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels.hpp"

namespace unrisk {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// T(u, u, I)
Vector contract(const Vector& tensor, const Vector& u) {
  Vector image(u.size());
  const double* fibre = tensor.data();
  for (const double ui : u) {
    for (const double uj : u) {
      for (std::size_t l = 0; l < u.size(); ++l) image[l] += ui * uj * fibre[l];
      fibre += u.size();
    }
  }
  return image;
}

struct Candidate {
  Vector vector;
  double weight = 0, step = 0;
  Index iterations = 0;
};

Candidate iterate(const Vector& tensor, const double* start, const PowerOptions& options) {
  Candidate trial{Vector(start, start + options.size)};
  do {
    const Vector image = contract(tensor, trial.vector);
    const double length = std::sqrt(dot(image, image));
    double squared_step = 0;
    for (Index i = 0; i < options.size && length > 0; ++i) {
      squared_step += std::pow(image[i] / length - trial.vector[i], 2);
      trial.vector[i] = image[i] / length;
    }
    trial.step = std::sqrt(squared_step);
  } while (++trial.iterations < options.max_iterations && trial.step > options.tolerance);
  trial.weight = dot(contract(tensor, trial.vector), trial.vector);
  return trial;
}

void deflate(Vector& tensor, const Candidate& component) {
  double* entry = tensor.data();
  for (const double ui : component.vector) {
    for (const double uj : component.vector) {
      for (const double ul : component.vector) *entry++ -= component.weight * ui * uj * ul;
    }
  }
}

}  // namespace

void tensor_power(const double* tensor, const double* starts, const PowerOptions& options,
                  const Poll& poll, double* weights, double* vectors, Index* iterations,
                  double* steps) {
  const Index n = options.size;
  Vector rest(tensor, tensor + n * n * n);
  for (Index c = 0; c < options.rank; ++c) {
    Candidate best;
    for (Index restart = 0; restart < options.restarts; ++restart, starts += n) {
      Candidate trial = iterate(rest, starts, options);
      if (restart == 0 || trial.weight > best.weight) best = std::move(trial);
      poll();
    }
    deflate(rest, best);
    std::copy_n(best.vector.data(), n, vectors + c * n);
    weights[c] = best.weight, iterations[c] = best.iterations, steps[c] = best.step;
  }
}

}  // namespace unrisk
