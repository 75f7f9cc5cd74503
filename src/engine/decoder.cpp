#include "src/engine/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/zeros.h>

#include <bit>

namespace patchsweep {

Decoder::Decoder(Reader& reader, std::span<const GenerateTask> tasks, int64_t slots, int64_t most_tokens,
                 bool has_fixed_shapes)
    : model_(reader.model()), has_fixed_shapes_(has_fixed_shapes), tasks_(std::ssize(tasks)) {
  PromptKeys keys(tasks_);
  std::vector<Tensor> states;
  std::vector<int64_t> lengths;
  for (const GenerateTask& task : tasks) {
    const Reading reading = reader.read(task.prompt, task.patch);
    if (task.patch && task.patch->lasts_from) keep_lasting(reader.load(*task.patch), std::ssize(states));
    keys.add(reading.context);
    states.push_back(reading.last_state);
    lengths.push_back(reading.context.length());
  }
  pages_ = keys.finish();
  prompt_states_ = at::cat(states);
  prompt_lengths_ = to_tensor(lengths, model_.device());
  slots_ = empty_run(model_, most_tokens, {slots});
  // A masked key is still multiplied, so padding may hold no NaN.
  if (has_fixed_shapes) slots_.zero_();
}

void Decoder::keep_lasting(const LoadedPatch& patch, int64_t task) {
  const auto [keep, gain, pull] = patch.factors();
  for (size_t index = 0; index < patch.patch().layers.size(); ++index) {
    Lasting& lasting = lasting_[{patch.patch().layers[index], patch.patch().site}];
    if (!lasting.vectors.defined()) {
      const at::TensorOptions exact = model_.options().dtype(at::kFloat);
      lasting = {at::zeros({tasks_, model_.architecture().hidden}, exact), at::zeros({tasks_, 3}, exact)};
      lasting.factors.select(1, 0).fill_(1);
    }
    lasting.vectors[task].copy_(patch.vectors(index)[0]);
    lasting.factors[task].copy_(to_tensor(std::vector{keep, gain, pull}, model_.device()));
  }
}

void Decoder::copy_slot(int64_t from, int64_t to) const {
  const Tensor filled = slots_.narrow(-2, 0, length_);
  filled[to].copy_(filled[from]);
}

Tensor Decoder::read(std::vector<int64_t> tokens, std::vector<int64_t> tasks) {
  constexpr int64_t fewest_rows = 16;
  constexpr int64_t keys_at_once = 64;
  const int64_t rows = std::ssize(tokens);
  std::pair shape(rows, length_ + 1);
  if (has_fixed_shapes_) {
    shape = {std::min<int64_t>(slots_.size(0), std::bit_ceil<uint64_t>(std::max(rows, fewest_rows))),
             std::min(slots_.size(-2), (length_ / keys_at_once + 1) * keys_at_once)};
  }
  tokens.resize(shape.first);
  tasks.resize(shape.first);
  tokens.insert(tokens.end(), tasks.begin(), tasks.end());
  tokens.push_back(length_++);
  if (std::exchange(shape_, shape) != shape) {
    inputs_ = to_tensor(tokens, model_.device());
    step_ = [this, inputs = inputs_, keys = shape.second] { return step(inputs, keys); };
    is_recorded_ = false;
  } else {
    inputs_.copy_(to_tensor(tokens, at::kCPU));
    // Only a shape that comes again is worth recording. A group's sums must stay open to being broken off.
    if (!model_.device().is_cpu() && model_.group_size() == 1 && !std::exchange(is_recorded_, true))
      step_ = record_on_gpu(step_);
  }
  return step_().narrow(0, 0, rows);
}

Decoder::Sights Decoder::make_sights(const Tensor& tasks, const Tensor& length, int64_t keys,
                                     std::optional<int> window) const {
  // Of the keys from `begin` to `end`, those that a query standing at `query` reaches. Each is [queries, 1].
  const auto sight_of = [&](const Tensor& begin, const Tensor& end, const Tensor& query, int64_t count) {
    const Tensor first = window ? at::maximum(begin, query - (*window - 1)) : begin;
    return model_.kernels().sight(at::cat({first, end}, 1), count, model_.options());
  };
  Sights sights{.own = sight_of(length * 0, length + 1, length, keys)};
  for (const auto& [run, places] : pages_) {
    const std::vector<Tensor> own = places.index_select(0, tasks).split(1, 1);
    sights.pages.push_back(sight_of(own[0], own[1], own[2] + length, run.size(3)));
  }
  return sights;
}

// inputs: each row's token, each row's task, and the replies' length so far. Nothing else may vary between
// two steps of one shape, since a recording would not see it.
Tensor Decoder::step(const Tensor& inputs, int64_t keys) const {
  const Architecture& architecture = model_.architecture();
  const int64_t rows = inputs.size(0) / 2;
  const Tensor tasks = inputs.narrow(0, rows, rows);
  const Tensor length = inputs.narrow(0, 2 * rows, 1);
  const Tensor positions = (prompt_lengths_.index_select(0, tasks) + length).unsqueeze(1);
  const Sights full = make_sights(tasks, length.unsqueeze(1), keys, std::nullopt);
  const Sights sliding =
      architecture.window > 0 ? make_sights(tasks, length.unsqueeze(1), keys, architecture.window) : full;

  const auto attend = [&, used = slots_.narrow(0, 0, rows).narrow(-2, 0, keys)](int layer,
                                                                                const Heads& heads) {
    const Sights& sights = architecture.slides[layer] ? sliding : full;
    const Tensor own_keys =
        used.select(1, layer).select(1, 0).index_copy_(2, length, heads.keys.transpose(1, 2));
    const Tensor own_values =
        used.select(1, layer).select(1, 1).index_copy_(2, length, heads.values.transpose(1, 2));
    PartialAttention sum;
    model_.kernels().attend(sum, heads.queries, own_keys, own_values, sights.own, model_.attention_options());
    for (size_t page = 0; page < pages_.size(); ++page)
      attend_to_run(model_, sum, heads.queries, pages_[page].keys_and_values, layer, sights.pages[page]);
    return sum.output;
  };
  const auto patch = [&](int layer, Site site, const Tensor& activation) {
    const auto found = lasting_.find({layer, site});
    if (found == lasting_.end()) return;
    const std::vector<Tensor> factors = found->second.factors.index_select(0, tasks).split(1, 1);
    const Tensor x = activation.squeeze(1);
    x.copy_(edited(x, found->second.vectors.index_select(0, tasks), factors[0], factors[1], factors[2]));
  };
  const Tensor embedded = model_.embed(inputs.narrow(0, 0, rows).unsqueeze(1), positions);
  return model_.logits(model_.forward(embedded, {model_.rotation(positions), attend, patch}).squeeze(1));
}

}  // namespace patchsweep
