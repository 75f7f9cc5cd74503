#pragma once

#include "src/io/gguf.h"
#include "src/weights/formats/formats.h"

namespace patchsweep::weights {

// The file's tensors as transformers would have them. Throws if it holds one that the model would not use,
// since that shows a variant whose arithmetic we do not know.
SharedStore weights_in(const std::shared_ptr<const io::Gguf>& file, const arch::Architecture& model);

// Such as "a GGUF file in Q4_K and Q6_K", with the commonest type first.
std::string describe_types(const io::Gguf& file);

}  // namespace patchsweep::weights
