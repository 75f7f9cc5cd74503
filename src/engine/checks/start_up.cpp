#include "src/engine/checks/start_up.h"

#include <algorithm>
#include <cmath>

#include "src/arch/random_weights.h"
#include "src/base/clock.h"
#include "src/base/heap.h"
#include "src/base/log.h"
#include "src/base/strings.h"
#include "src/engine/checks/agreement.h"
#include "src/engine/checks/passed_check.h"

namespace patchsweep::engine {

namespace {

// The widths stay. A window is shortened so that the trial reaches past it, in one layer of the two. A third
// layer shares its keys, if any does.
arch::Architecture two_layers_of(arch::Architecture model, int prompt_length) {
  constexpr int largest_vocabulary = 2053;
  const bool shares_keys = model.shares_keys();
  model.layer_specs = {model.layer_specs.front(), model.layer_specs.back()};
  model.layer_specs[0].slides = model.window > 0;
  model.layer_specs[1].slides = false;
  model.layer_specs[1].keys_from.reset();
  if (shares_keys) model.layer_specs.emplace_back(model.layer_specs[1]).keys_from = 1;
  model.layers = static_cast<int>(model.layer_specs.size());
  // Random queries and keys would otherwise make Gemma-4's softmax so sharp that it magnifies every rounding.
  model.attention_scale = std::min(model.attention_scale, 2 / std::sqrt(model.head_dim));
  // Two right backends may round a router's close call either way, so here a token uses all the experts.
  for (arch::LayerSpec& layer : model.layer_specs) {
    if (layer.experts) layer.experts->count = layer.experts->active;
  }
  model.window = std::min(model.window, prompt_length / 2);
  model.vocabulary = std::min(model.vocabulary, largest_vocabulary);
  model.context = 2 * prompt_length;
  return model;
}

// Why the fast backend cannot be trusted, if it cannot.
std::optional<std::string> find_mismatch(const arch::Architecture& whole, const model::ModelOptions& options,
                                         const Collective& group) {
  const bool is_rounded = options.dtype == Dtype::bfloat16;
  if (options.gpu && is_rounded) model::check_products(whole, *options.gpu, group);

  // On a GPU the prompt is longer than a tile of flash attention.
  const int length = options.gpu ? 160 : 32;
  arch::Architecture model = two_layers_of(whole, length);
  // A rank by itself sums only its own squares for a norm across heads, so its queries and keys come out too
  // long. Their softmax would then be so sharp that it magnifies every rounding.
  if (model.query_key_norm == arch::QueryKeyNorm::across_heads) model.attention_scale /= group.size();
  const Trial trial(model, length, arch::shard_of(model, group.rank(), group.size()).vocabulary);
  const arch::RandomWeights weights(model);
  SingleRank own_part(group.rank(), group.size());
  model::ModelOptions plain = options;
  plain.uses_reference = true;
  Engine reference(model, weights, plain, own_part);
  Engine fast(model, weights, options, own_part);

  std::vector<Agreement> agreements{
      {"activations", relative_distance(trial.activations(fast), trial.activations(reference)),
       is_rounded ? 0.03 : 1e-4},
      {"log-probabilities", distance(trial.log_probabilities(fast), trial.log_probabilities(reference)),
       is_rounded ? 0.5 : 1e-3}};
  // A rank by itself has only its part of the logits, and only the first one's tokens count.
  if (group.rank() == 0) {
    // These settings leave one token, so the sampler must choose as a greedy one does. Four tokens take three
    // decode steps: a plain one, a capture and a replay.
    const std::vector<Sample> ours = trial.samples(fast, {.top_k = 5, .top_p = 0.01}, 4);
    const std::vector<Sample> theirs = trial.samples(reference, {.temperature = 0}, 4);
    agreements.push_back(
        {"written tokens", trial.gap_where_replies_part(ours, theirs, reference), is_rounded ? 0.2 : 1e-3});
  }
  for (const Agreement& agreement : agreements) {
    if (!agreement.passes())
      return fmt::format("their {} are off by {:.1e}, and may be by {:.1e}", agreement.subject,
                         agreement.error, agreement.tolerance);
  }
  // Only the last softmax may depend on a row's place, and nothing magnifies its rounding.
  constexpr double softmax_rounding = 1e-4;
  if (const double effect = is_rounded ? trial.effect_of_idle_patches(fast) : 0; effect > softmax_rounding) {
    return fmt::format(
        "a patch that changes nothing moves a log-probability by {:.1e}, since a row's last bits depend on "
        "its batch",
        effect);
  }
  return std::nullopt;
}

}  // namespace

bool asks_for_reference() {
  const std::string name = environment_variable("PATCHSWEEP_BACKEND").value_or("auto");
  if (name != "auto" && name != "reference")
    throw InputError("PATCHSWEEP_BACKEND is '{}'; set it to auto or reference", name);
  return name == "reference";
}

model::ModelOptions choose_backend(const arch::Architecture& model, model::ModelOptions options,
                                   Collective& group, const std::optional<Digest>& model_files) {
  const Clock::time_point start = Clock::now();
  options.uses_reference = model::holds_on_any_rank(asks_for_reference(), options.gpu, group);
  if (options.uses_reference) return options;
  // A GPU may fail from one launch to the next, so it is always checked.
  std::optional<PassedCheck> passed;
  if (model_files && !options.gpu) passed.emplace(*model_files, model, options.dtype, group);
  const bool was_checked = passed && passed->is_remembered();
  std::optional<std::string> mismatch;
  try {
    if (!was_checked) mismatch = find_mismatch(model, options, group);
  } catch (const DeviceFault&) {
    throw;
  } catch (const InputError&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::runtime_error& error) {
    mismatch = error.what();
  }
  trim_heap();
  if (mismatch && group.rank() > 0) log_warning("the fast kernels failed their check here: {}", *mismatch);
  if (model::holds_on_any_rank(mismatch.has_value(), options.gpu, group)) {
    // The reference backend does not keep a row's bits, which bfloat16 needs.
    throw Halt(
        "the fast kernels failed their check {}. 'patchsweep doctor' tests the device. {}",
        mismatch ? fmt::format("on this device ({})", *mismatch) : "on another device of this rank's group",
        options.dtype == Dtype::bfloat16
            ? "To use other kernels, which are slower, set dtype = \"float32\" in [model]"
            : "To use the much slower reference backend, set PATCHSWEEP_BACKEND=reference");
  }
  if (was_checked) return options;
  constexpr double seconds_worth_a_file = 0.1;
  if (passed && seconds_since(start) > seconds_worth_a_file) passed->remember();
  log_debug("checked the fast backend in {:.2f} s", seconds_since(start));
  return options;
}

}  // namespace patchsweep::engine
