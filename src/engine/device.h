#pragma once

#include <string>

namespace patchsweep {

// Call once, on the thread that will compute.
void use_threads(int threads);

// Floats may differ between two of these, so a run records it.
std::string describe_cpu();
std::string libtorch_version();

}  // namespace patchsweep
