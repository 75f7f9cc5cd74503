#include "src/model/recurrence/memory.h"

#include <algorithm>

namespace patchsweep::model {

void RecurrentMemory::reset(const RecurrentRoom& room) {
  const arch::Architecture& model = backend_.architecture();
  const int64_t layers = std::ranges::count(model.layer_specs, true, &arch::LayerSpec::is_recurrent);
  if (layers == 0) return;
  const int64_t records = room.records + 1;  // with the spare one
  const int64_t states = room.snapshots + room.replies;
  if (!records_.defined() || records_.size(1) < records || states_.size(1) < states) {
    backend_.forget_recordings();
    release();
    const auto first = std::ranges::find(model.layer_specs, true, &arch::LayerSpec::is_recurrent);
    const arch::RecurrentShape shape(model, backend_.shard().heads[first - model.layer_specs.begin()]);
    records_ = backend_.allocate({layers, records, shape.record_width()}, backend_.operand_type());
    states_ = backend_.allocate({layers, states, shape.state_size()}, at::kFloat);
  }
  ledger_ = RecurrentLedger(room);
}

void RecurrentMemory::release() {
  ledger_ = RecurrentLedger({});
  records_.reset();
  states_.reset();
}

RecurrentPlan RecurrentMemory::plan(Batch& batch) {
  if (!records_.defined()) return {};
  std::vector<KvMove> copies;
  const RecurrentPlan plan = ledger_.plan(batch, copies);
  if (!copies.empty()) backend_.move_keys(records_, copies);
  return plan;
}

LayerMemory RecurrentMemory::of_layer(int layer) const {
  const auto below = std::span(backend_.architecture().layer_specs).first(layer);
  const int64_t index = std::ranges::count(below, true, &arch::LayerSpec::is_recurrent);
  return {records_[index], states_[index]};
}

}  // namespace patchsweep::model
