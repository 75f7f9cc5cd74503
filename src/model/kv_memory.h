#pragma once

#include <map>

#include "src/model/backend.h"

namespace patchsweep::model {

// The tensors behind the KV pool's slots.
class KvMemory {
 public:
  KvMemory(const Backend& backend, int64_t slots);

  int64_t slots() const { return slots_; }

  // A layer that shares another's keys gets that one's. A recurrent layer has none.
  const LayerKv& of_layer(int layer) const { return layers_[layer]; }

  void move(std::span<const KvMove> moves) const;

 private:
  const Backend& backend_;
  int64_t slots_;
  std::map<int, Tensor> blocks_;  // [all key and value heads of one size, slots, that size]
  std::vector<LayerKv> layers_;
};

}  // namespace patchsweep::model
