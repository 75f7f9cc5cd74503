#include "src/weights/adapter.h"

#include <ATen/TensorOperators.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "src/base/error.h"
#include "src/weights/computed_weights.h"

namespace patchsweep::weights {
namespace {

// PEFT puts this before the name of each of the model's modules.
constexpr std::string_view peft_prefix = "base_model.model.";

constexpr const char* check_base = "check that the base is the model that the adapter was trained on";

// The parts that read images or sound are not loaded. And PEFT may save a replaced embedding twice more, with
// its original.
bool is_of_no_use(const std::string& name) {
  return std::ranges::any_of(
      std::array{".vision_tower.", ".multi_modal_projector.", ".visual.", ".audio_tower.", ".embed_vision.",
                 ".embed_audio.", ".original_module.", ".modules_to_save."},
      [&](const char* part) { return name.find(part) != std::string::npos; });
}

// The base model's tensors, but for those that the adapter has whole.
class ReplacedWeights final : public arch::WeightStore {
 public:
  ReplacedWeights(Adapter adapter, std::shared_ptr<const arch::WeightStore> base)
      : adapter_(std::move(adapter)), base_(std::move(base)) {}

  arch::StoredType check(const arch::StoredBlock& block) const override {
    const std::optional<arch::StoredBlock> own = own_block(block);
    return own ? adapter_.tensors().check(*own) : base_->check(block);
  }

  void read(const arch::StoredBlock& block, char* into) const override {
    const std::optional<arch::StoredBlock> own = own_block(block);
    return own ? adapter_.tensors().read(*own, into) : base_->read(block, into);
  }

  std::optional<arch::Quantization> quantization_of(const arch::StoredBlock& block) const override {
    return adapter_.replacement_of(block.name) ? std::nullopt : base_->quantization_of(block);
  }

  arch::QuantizedRows read_codes(const arch::StoredBlock& block, arch::Range outputs) const override {
    return base_->read_codes(block, outputs);
  }

 private:
  std::optional<arch::StoredBlock> own_block(arch::StoredBlock block) const {
    const std::optional<std::string> name = adapter_.replacement_of(block.name);
    if (!name) return std::nullopt;
    block.name = *name;
    return block;
  }

  Adapter adapter_;
  std::shared_ptr<const arch::WeightStore> base_;
};

class MergedWeights final : public ComputedWeights {
 public:
  MergedWeights(const Adapter& adapter, const std::shared_ptr<const arch::WeightStore>& base)
      : ComputedWeights(std::make_shared<ReplacedWeights>(adapter, base)), adapter_(adapter) {}

 private:
  // In float64, so that the order of a sum, which depends on the threads, hardly ever shows in float32.
  struct Factors {
    std::string name;
    Tensor left;           // [outputs, rank], times the scale
    Tensor right;          // [rank, inputs]
    Tensor lengths;        // under DoRA, [outputs, 1]
    Tensor column_scales;  // in its place for an embedding, [inputs]
  };

  bool computes(const arch::StoredBlock& block) const override {
    return block.shape.size() == 2 && adapter_.change_of(block.name);
  }

  arch::StoredType check_computed(const arch::StoredBlock& block) const override {
    source().check(block);
    const Adapter::LowRankChange change = adapter_.change_of(block.name).value();
    const int64_t rank = change.a.shape.empty() ? 0 : change.a.shape[0];
    int64_t outputs = block.all_outputs();
    int64_t inputs = block.all_inputs();
    if (change.is_of_embedding) std::swap(outputs, inputs);
    const bool lengths_fit = change.lengths == nullptr || change.lengths->shape == std::vector{outputs};
    if (rank < 1 || change.a.shape != std::vector{rank, inputs} ||
        change.b.shape != std::vector{outputs, rank} || !lengths_fit) {
      throw InputError(
          "{}: its matrices for {} have shapes {} and {}, which do not fit the base model's {}; {}",
          change.a.file.string(), change.module, change.a.shape, change.b.shape, block.shape, check_base);
    }
    return arch::StoredType::float32;
  }

  const Factors& factors_of(const arch::StoredBlock& block) const {
    if (factors_.name == block.name) return factors_;
    const Adapter::LowRankChange change = adapter_.change_of(block.name).value();
    const Tensor a = read_tensor(change.a).to(at::kDouble);
    const Tensor b =
        read_tensor(change.b).to(at::kDouble) * adapter_.config().scale_of(change.module, a.size(0));
    Factors factors = change.is_of_embedding ? Factors{block.name, a.t(), b.t()} : Factors{block.name, b, a};
    if (change.lengths != nullptr && change.is_of_embedding) {
      factors.column_scales = read_tensor(*change.lengths) / column_lengths(block, factors);
    } else if (change.lengths != nullptr) {
      factors.lengths = read_tensor(*change.lengths).unsqueeze(1);
    }
    factors_ = std::move(factors);
    return factors_;
  }

  Tensor sum_of(const arch::StoredBlock& block, const Factors& factors, arch::Range outputs) const {
    Tensor sum = read_outputs(source(), block, outputs).to(at::kDouble);
    return sum.addmm_(factors.left.narrow(0, outputs.begin, outputs.size), factors.right);
  }

  Tensor column_lengths(const arch::StoredBlock& block, const Factors& factors) const {
    constexpr int64_t rows_at_once = 256;
    Tensor squares = factors.right.new_zeros({block.all_inputs()});
    for (int64_t row = 0; row < block.all_outputs(); row += rows_at_once)
      squares +=
          sum_of(block, factors, {row, std::min(rows_at_once, block.all_outputs() - row)}).square().sum(0);
    return squares.sqrt();
  }

  Tensor compute(const arch::StoredBlock& block, arch::Range outputs) const override {
    const Factors& factors = factors_of(block);
    Tensor merged = sum_of(block, factors, outputs);
    if (factors.column_scales.defined()) return merged.mul_(factors.column_scales);
    if (!factors.lengths.defined()) return merged;
    const Tensor lengths_now = merged.square().sum(1, true).sqrt();
    return merged.mul_(factors.lengths.narrow(0, outputs.begin, outputs.size) / lengths_now);
  }

  Adapter adapter_;
  mutable Factors factors_;  // of the matrix that was read last
};

}  // namespace

Adapter::Adapter(const fs::path& folder, const arch::Architecture& base)
    : config_(folder / "adapter_config.json"),
      tensors_(std::make_shared<Checkpoint>(Checkpoint::of_adapter(folder))) {
  const std::string embedding = arch::whole_embedding(base).name;
  const std::string head = arch::whole_head(base).name;
  if (base.tied_head) twins_ = {{embedding, head}, {head, embedding}};
}

const StoredTensor* Adapter::find(const std::string& module, std::string_view suffix) const {
  const auto found = tensors_->tensors().find(fmt::format("{}{}{}", peft_prefix, module, suffix));
  return found == tensors_->tensors().end() ? nullptr : &found->second;
}

std::optional<Adapter::LowRankChange> Adapter::change_of(const std::string& weight) const {
  for (const std::string& module : spellings_of(weight.substr(0, weight.rfind('.')))) {
    const StoredTensor* a = find(module, ".lora_A.weight");
    const StoredTensor* b = find(module, ".lora_B.weight");
    if (a != nullptr && b != nullptr)
      return LowRankChange{*a, *b, find(module, ".lora_magnitude_vector"), module, false};
    a = find(module, ".lora_embedding_A");
    b = find(module, ".lora_embedding_B");
    if (a != nullptr && b != nullptr)
      return LowRankChange{*a, *b, find(module, ".lora_magnitude_vector"), module, true};
  }
  return std::nullopt;
}

std::optional<std::string> Adapter::replacement_of(const std::string& name) const {
  if (std::optional<std::string> own = stored_under(name)) return own;
  // PEFT may save a tied matrix under only one of its names. Loading it then changes both.
  const auto twin = twins_.find(name);
  if (twin == twins_.end()) return std::nullopt;
  const std::string module = twin->second.substr(0, twin->second.rfind('.'));
  const auto is_copied = [&](const std::string& spelling) { return config_.has_own_copy(spelling); };
  return std::ranges::any_of(spellings_of(module), is_copied) ? std::nullopt : stored_under(twin->second);
}

std::optional<std::string> Adapter::stored_under(const std::string& name) const {
  const size_t last_dot = name.rfind('.');
  const std::string kind = name.substr(last_dot);  // .weight or .bias
  for (const std::string& module : spellings_of(name.substr(0, last_dot))) {
    // A module that PEFT wraps keeps its own tensors one level down.
    for (const std::string& suffix : {kind, ".base_layer" + kind, ".modules_to_save" + kind}) {
      if (find(module, suffix) != nullptr) return fmt::format("{}{}{}", peft_prefix, module, suffix);
    }
  }
  return std::nullopt;
}

void Adapter::reshape(arch::Architecture& model) const {
  constexpr int64_t largest_vocabulary = 1 << 24;
  for (const std::string& name : {arch::whole_embedding(model).name, arch::whole_head(model).name}) {
    const std::optional<std::string> replacement = replacement_of(name);
    if (replacement || change_of(name)) model.tied_head = false;
    if (!replacement) continue;
    const std::vector<int64_t>& shape = tensors_->find(*replacement).shape;
    if (shape.size() == 2 && shape[0] > 0 && shape[0] <= largest_vocabulary)
      model.vocabulary = static_cast<int>(shape[0]);
  }
}

void Adapter::check_all_used(const std::vector<arch::StoredBlock>& blocks) const {
  std::set<const StoredTensor*> used;
  for (const arch::StoredBlock& block : blocks) {
    if (const std::optional<std::string> replacement = replacement_of(block.name))
      used.insert(&tensors_->find(*replacement));
    const std::optional<LowRankChange> change = change_of(block.name);
    if (change && block.shape.size() == 2) used.insert({&change->a, &change->b, change->lengths});
  }
  for (const auto& [name, tensor] : tensors_->tensors()) {
    if (!used.contains(&tensor) && !is_of_no_use(name)) {
      throw InputError("{}: {:.200?} belongs to no weight of the base model; {}, or merge the two with PEFT",
                       tensor.file.string(), name, check_base);
    }
  }
  if (used.empty())
    throw InputError("{} changes no weight of the text model; name the base model itself",
                     files()[0].string());
}

std::shared_ptr<const arch::WeightStore> Adapter::merged_into(
    const std::shared_ptr<const arch::WeightStore>& base) const {
  return std::make_shared<MergedWeights>(*this, base);
}

}  // namespace patchsweep::weights
