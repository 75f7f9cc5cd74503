#include "src/model/kv_memory.h"

namespace patchsweep::model {

KvMemory::KvMemory(const Backend& backend, int64_t slots) : backend_(backend), slots_(slots) {
  const arch::Architecture& model = backend.architecture();
  std::map<int, int64_t> heads_of_size;
  std::vector<int64_t> first_heads;
  for (int layer = 0; layer < model.layers; ++layer) {
    const arch::HeadShard& own = backend.shard().heads[layer];
    first_heads.push_back(heads_of_size[own.dim]);
    if (model.layer_specs[layer].stores_keys()) heads_of_size[own.dim] += 2 * own.kv_heads.size;
  }
  for (const auto& [size, heads] : heads_of_size) {
    if (heads > 0) blocks_[size] = backend.allocate({heads, slots, size}, backend.operand_type());
  }
  layers_.resize(model.layers);
  for (int layer = 0; layer < model.layers; ++layer) {
    const arch::LayerSpec& spec = model.layer_specs[layer];
    if (spec.keys_from) layers_[layer] = layers_[*spec.keys_from];
    if (!spec.stores_keys()) continue;
    const arch::HeadShard& own = backend.shard().heads[layer];
    const Tensor& block = blocks_.at(own.dim);
    layers_[layer] = {block.narrow(0, first_heads[layer], own.kv_heads.size),
                      block.narrow(0, first_heads[layer] + own.kv_heads.size, own.kv_heads.size)};
  }
}

void KvMemory::move(std::span<const KvMove> moves) const {
  for (const auto& [size, block] : blocks_) backend_.move_keys(block, moves);
}

}  // namespace patchsweep::model
