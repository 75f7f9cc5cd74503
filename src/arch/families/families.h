#pragma once

#include <functional>

#include "src/arch/architecture.h"
#include "src/io/json.h"

// A family is a function from a config.json to an architecture. Each has a file in this folder, or shares
// that of its near relatives.

namespace patchsweep::arch::families {

Architecture gemma2(const io::Json& config);
Architecture gemma3(const io::Json& config);
Architecture gemma3_text(const io::Json& config);
Architecture gemma4(const io::Json& config);
Architecture gemma4_text(const io::Json& config);
Architecture gemma4_unified(const io::Json& config);
Architecture gemma4_unified_text(const io::Json& config);
Architecture gpt2(const io::Json& config);
Architecture gpt_oss(const io::Json& config);
Architecture llama(const io::Json& config);
Architecture ministral3(const io::Json& given);
Architecture mistral(const io::Json& config);
Architecture mistral3(const io::Json& config);
Architecture mixtral(const io::Json& config);
Architecture old_olmo(const io::Json& config);
Architecture olmo(const io::Json& config);
Architecture olmo2(const io::Json& config);
Architecture olmo3(const io::Json& config);
Architecture olmoe(const io::Json& config);
Architecture phi3(const io::Json& config);
Architecture qwen2(const io::Json& config);
Architecture qwen2_vl(const io::Json& config);
Architecture qwen3(const io::Json& config);
Architecture qwen3_5(const io::Json& config);
Architecture qwen3_5_moe(const io::Json& config);
Architecture qwen3_5_moe_text(const io::Json& config);
Architecture qwen3_5_text(const io::Json& config);
Architecture qwen3_moe(const io::Json& config);
Architecture qwen3_vl(const io::Json& config);
Architecture qwen3_vl_moe(const io::Json& config);

// The rest is what they are written with.

// What transformers assumes for keys that a family's config leaves out.
struct Defaults {
  std::optional<int> layers;
  std::optional<int> hidden;
  std::optional<int> heads;
  std::optional<int> mlp_width;
  std::optional<int> vocabulary;
  int context = 2048;
  std::optional<int> kv_heads;
  std::optional<int> head_dim;
  double norm_epsilon = 1e-6;
  bool tied_head = false;
  double rope_theta = 10000;
  bool may_turn_part_of_head = false;
};

Architecture llama_like(const io::Json& config, const Defaults& defaults);

int size_of(const io::Json& config, const char* key, std::optional<int> fallback = std::nullopt);

// For keys where null means off, and only a missing key means the family's default.
std::optional<double> switchable(const io::Json& config, const char* key, std::optional<double> fallback);

// Throws if the config has the key with another value.
void require(const io::Json& config, const char* key, const io::Json& expected);

Activation parse_activation(const std::string& name);

// A count of 0 among the defaults means that the config must give it.
Experts parse_experts(const io::Json& config, const Experts& defaults);

// The rope of every layer, or of the full layers where the sliding ones have their own.
Rope parse_rope(const io::Json& config, const Defaults& defaults = {});

// `theta` applies unless the config has the form of transformers 5, which lists a rope for each kind of
// layer.
Rope parse_sliding_rope(const io::Json& config, double theta);

// The context that the model had before its rope was scaled.
int original_context_of(const io::Json& config, int context);

// Reads the window, and which layers slide. `by_default` decides that where the config does not.
void slide(Architecture& model, const io::Json& config, const std::function<bool(int)>& by_default);

// Checks the sizes, and fills in what follows from them. Every layer starts out dense, and sees all keys.
void finish_shape(Architecture& model, int mlp_width);

}  // namespace patchsweep::arch::families
