// The engine's only use of files. The device test is built without this one.

#include <ATen/ops/empty.h>

#include "src/arch/checkpoint.h"
#include "src/arch/config.h"
#include "src/engine/engine.h"
#include "src/model/tensor.h"

namespace patchsweep {

Engine Engine::load(const std::filesystem::path& folder, const EngineOptions& options, Collective& group) {
  const Checkpoint checkpoint(folder);
  const auto read = [&](const StoredBlock& block) {
    const StoredType type = checkpoint.check(block);
    const Tensor numbers =
        at::empty({block.rows.size, block.columns.size}, type == StoredType::float32   ? at::kFloat
                                                         : type == StoredType::float16 ? at::kHalf
                                                                                       : at::kBFloat16);
    checkpoint.read(block, static_cast<char*>(numbers.mutable_data_ptr()));
    return numbers;
  };
  return {read_architecture(folder), read, options, group};
}

}  // namespace patchsweep
