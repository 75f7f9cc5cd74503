#include "src/weights/open.h"

#include "src/arch/config.h"
#include "src/weights/adapter.h"
#include "src/weights/computed_weights.h"
#include "src/weights/exported_edit.h"
#include "src/weights/gguf/gguf_weights.h"
#include "src/weights/scheme.h"

namespace patchsweep::weights {
namespace {

bool have_same_numbers(const arch::WeightStore& store, const arch::StoredBlock& first,
                       const arch::StoredBlock& second) {
  constexpr int64_t rows_at_once = 256;
  const int64_t rows = first.shape[0];
  for (int64_t row = 0; row < rows; row += rows_at_once) {
    const arch::Range some{row, std::min(rows_at_once, rows - row)};
    if (!read_outputs(store, first, some).equal(read_outputs(store, second, some))) return false;
  }
  return true;
}

// As in transformers, whichever of two tied matrices is stored serves for both. Returns true if both are.
bool share_tied_matrices(Checkpoint& checkpoint, const arch::Architecture& model) {
  const std::string embedding = arch::whole_embedding(model).name;
  const std::string head = arch::whole_head(model).name;
  const bool has_embedding = checkpoint.stored_name(embedding).has_value();
  const bool has_head = checkpoint.stored_name(head).has_value();
  if (!has_head) checkpoint.add_alias(head, embedding);
  if (has_head && !has_embedding) checkpoint.add_alias(embedding, head);
  return has_head && has_embedding;
}

using FormatOf = decltype(arch::Architecture::format_of);

std::vector<arch::StoredBlock> whole_blocks(const arch::Architecture& model) {
  return arch::all_blocks(arch::weight_layout(model, arch::shard_of(model, 0, 1)));
}

FormatOf formats_in(const arch::WeightStore& store, const arch::Architecture& model) {
  const auto formats = std::make_shared<std::map<std::string, arch::PackedFormat>>();
  for (const arch::StoredBlock& block : whole_blocks(model)) {
    if (const auto quantization = store.quantization_of(block))
      formats->emplace(block.name, quantization->format);
  }
  return [formats](const arch::StoredBlock& block) {
    return formats->contains(block.name) ? std::optional(formats->at(block.name)) : std::nullopt;
  };
}

// For a checkpoint whose weights are not at hand. MXFP4 is used only for experts.
FormatOf in_all_layers(const arch::PackedFormat& format) {
  return [format](const arch::StoredBlock& block) {
    const bool is_packed = block.is_projection && (block.expert || format.coding != arch::Coding::mxfp4);
    return is_packed ? std::optional(format) : std::nullopt;
  };
}

// Merging gives float32 numbers, which a CPU then keeps.
void merge_adapter(arch::Architecture& model, const fs::path& folder) {
  const Adapter adapter(folder, model);
  adapter.reshape(model);
  model.is_stored_in_bfloat16 = false;
  if (!model.format_of) return;
  model.format_of = [adapter, of_base = model.format_of](const arch::StoredBlock& block) {
    return adapter.change_of(block.name) || adapter.replacement_of(block.name) ? std::nullopt
                                                                               : of_base(block);
  };
}

// Returns whether the weights are known to be quantised.
bool describe_quantization(ModelDescription& model, const fs::path& folder) {
  arch::Architecture& architecture = model.architecture;
  if (io::is_gguf(folder)) {
    const std::shared_ptr<const io::Gguf> file = io::read_gguf(folder);
    model.quantization = describe_types(*file);
    architecture.format_of = formats_in(*weights_in(file, architecture), architecture);
    return true;
  }
  Scheme scheme = read_scheme(folder);
  const bool is_checked = scheme.kind != Scheme::Kind::none && Checkpoint::is_whole_in(folder);
  const auto checkpoint = is_checked ? std::make_shared<Checkpoint>(folder) : nullptr;
  if (is_checked) scheme = true_scheme(scheme, *checkpoint);
  if (scheme.kind == Scheme::Kind::none) return false;
  model.quantization = scheme.description;
  architecture.format_of = is_checked ? formats_in(*store_of(checkpoint, scheme), architecture)
                                      : in_all_layers(scheme.usual_format);
  // The rest of such a model is in bfloat16, though its config does not say so.
  if (scheme.kind == Scheme::Kind::mxfp4) architecture.is_stored_in_bfloat16 = true;
  return is_checked;
}

// The model's own weights, before any rounding or adapter.
OpenedWeights open_stored(const fs::path& folder, const arch::Architecture& model) {
  if (io::is_gguf(folder)) {
    const std::shared_ptr<const io::Gguf> file = io::read_gguf(folder);
    return {.store = weights_in(file, model), .checkpoint_files = file->files};
  }
  const auto checkpoint = std::make_shared<Checkpoint>(folder);
  const bool stores_both = model.tied_head && share_tied_matrices(*checkpoint, model);
  const SharedStore store = store_of(checkpoint, true_scheme(read_scheme(folder), *checkpoint));
  return {.store = store,
          .checkpoint_files = checkpoint->files(),
          .has_head_despite_tie = stores_both && !have_same_numbers(*store, arch::whole_embedding(model),
                                                                    arch::whole_head(model))};
}

}  // namespace

ModelDescription describe_model(const ModelFiles& files, const LoadOptions& options) {
  ModelDescription model{.architecture = arch::read_architecture(files.folder)};
  if (options.uses_long_rope) arch::use_long_rope(model.architecture);
  const bool is_quantized = describe_quantization(model, files.folder);
  if (options.quantize && is_quantized)
    throw InputError("this checkpoint is quantised already; remove `quantize`, or name the model's original");
  if (options.quantize && model.architecture.expert_count() > 0) {
    throw InputError(
        "`quantize` is not defined for a mixture of experts, since transformers 4 rounds the experts and "
        "transformers 5 does not; remove it, or name the quantised checkpoint that you deploy");
  }
  if (options.quantize) {
    model.quantization = fmt::format("rounded to {} at load", four_bit_names.of(*options.quantize));
    model.architecture.format_of = in_all_layers(four_bit_format(*options.quantize));
  }
  if (!files.adapter.empty()) merge_adapter(model.architecture, files.adapter);
  if (!files.edit.empty())
    model.architecture.edit =
        std::make_shared<arch::BuiltInEdit>(read_exported_edit(files.edit, model.architecture));
  return model;
}

OpenedWeights open_weights(const ModelFiles& files, const LoadOptions& options, Dtype dtype) {
  arch::Architecture base = arch::read_architecture(files.folder);
  OpenedWeights opened = open_stored(files.folder, base);
  const ModelDescription description = describe_model(files, options);
  opened.architecture = description.architecture;
  opened.quantization = description.quantization;
  if (opened.has_head_despite_tie) opened.architecture.tied_head = base.tied_head = false;
  if (options.quantize) opened.store = rounded_to_four_bits(opened.store, *options.quantize, dtype);

  const std::vector<arch::StoredBlock> blocks = whole_blocks(opened.architecture);
  if (!files.adapter.empty()) {
    const Adapter adapter(files.adapter, base);
    adapter.check_all_used(blocks);
    opened.store = adapter.merged_into(opened.store);
    opened.adapter_files = adapter.files();
  }
  for (const arch::StoredBlock& block : blocks) opened.store->check(block);
  return opened;
}

}  // namespace patchsweep::weights
