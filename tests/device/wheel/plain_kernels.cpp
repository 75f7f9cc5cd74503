// Takes the place of src/model/simd/ where the device check is built from a wheel, which has no Highway.

#include "src/model/kernels.h"

namespace patchsweep {

std::unique_ptr<Kernels> make_vector_kernels() { return std::make_unique<Kernels>(); }

}  // namespace patchsweep
