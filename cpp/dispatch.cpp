#include "kernels.hpp"

namespace unrisk {

extern const Isa baseline, avx2;

const std::vector<const Isa*>& instruction_sets() {
  static const std::vector<const Isa*> sets = [] {
    std::vector<const Isa*> found;
#ifdef UNRISK_HAS_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&avx2);
#endif
    found.push_back(&baseline);
    return found;
  }();
  return sets;
}

}  // namespace unrisk
