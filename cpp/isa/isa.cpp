// Compiled once per instruction set, with UNRISK_ISA naming it.
#include "relax.hpp"
#include "scores.hpp"
#include "steps.hpp"
#include "tables.hpp"

#define UNRISK_QUOTE(name) #name
#define UNRISK_NAME(name) UNRISK_QUOTE(name)

namespace unrisk {
extern const Isa UNRISK_ISA = {UNRISK_NAME(UNRISK_ISA), third_moment, score_moments, sweep, relax,
                               &kTableKernels};
}
