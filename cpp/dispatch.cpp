#include "kernels.hpp"

namespace unrisk {

extern const Isa baseline, avx2, avx512, wide;

const std::vector<const Isa*>& instruction_sets() {
  static const std::vector<const Isa*> sets = [] {
    std::vector<const Isa*> usable;
#ifdef UNRISK_HAS_AVX
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                            __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512vl");
    if (has_avx512) usable.push_back(&avx512);
    if (has_avx2) usable.push_back(&avx2);
#endif
    usable.push_back(&baseline);
#ifdef UNRISK_HAS_WIDE
    usable.push_back(&wide);
#endif
    return usable;
  }();
  return sets;
}

}  // namespace unrisk
