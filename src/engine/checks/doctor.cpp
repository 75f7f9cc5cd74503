#include "src/engine/checks/doctor.h"

#include <algorithm>

#include "src/arch/random_weights.h"
#include "src/model/device.h"

namespace patchsweep::engine {

namespace {

// Longer than a tile of flash attention, and than a block of the CPU's.
constexpr int trial_length = 200;

// No real model mixes formats so, but one model then meets the kernels of them all.
std::optional<arch::PackedFormat> format_by_matrix(const arch::StoredBlock& block) {
  using arch::Coding;
  const auto is = [&](std::string_view name) { return block.name.find(name) != std::string::npos; };
  if (block.shape.size() == 1) return std::nullopt;
  if (is("o_proj")) return arch::PackedFormat{.coding = Coding::fp8};
  if (is("down_proj"))
    return arch::PackedFormat{.coding = Coding::table4,
                              .group_size = 64,
                              .levels = {-1, -0.7F, -0.5, -0.4F, -0.3F, -0.2F, -0.1F, 0, 0.1F, 0.15F, 0.25,
                                         0.3F, 0.45F, 0.55F, 0.7F, 1}};
  if (is("self_attn")) return arch::PackedFormat{Coding::int4, 32, true, arch::Rounding::float16};
  return arch::PackedFormat{.coding = is("mlp") ? Coding::int4 : Coding::int8, .group_size = 32};
}

void make_like_gemma4(arch::Architecture& model) {
  model.family = "gemma4";
  model.naming = arch::Naming::gemma4;
  model.sliding_rope = model.rope;
  model.rope->share_of_pairs = 0.25;
  model.attention_scale = 0.05;
  model.query_key_norm = arch::QueryKeyNorm::per_head;
  model.norm_after = model.norms_values = model.scales_stream = true;
  model.layer_input_width = 16;
  model.window = 70;
  model.layer_specs[0].slides = true;
  model.layer_specs[1].own_heads = model.layer_specs[2].own_heads = {model.heads, 1, 512};
  model.layer_specs[2].keys_from = 1;
}

void make_like_qwen3_5(arch::Architecture& model) {
  model.family = "qwen3_5";
  model.gates_heads = true;
  model.recurrent_key_dim = 128;
  for (const int layer : {0, 2}) {
    model.layer_specs[layer].is_recurrent = true;
    model.layer_specs[layer].own_heads = {model.heads, model.heads / 2, 24};
  }
}

// Their heads have the sizes that real models' have, since each size is a kernel of its own.
std::vector<arch::Architecture> small_models(int ranks) {
  const arch::Architecture llama{.family = "llama",
                                 .layers = 3,
                                 .hidden = 64,
                                 .heads = 2 * std::max(3, ranks),
                                 .kv_heads = 2,
                                 .head_dim = 128,
                                 .vocabulary = 521,
                                 .context = 256,
                                 .layer_specs = std::vector(3, arch::LayerSpec{.mlp_width = 131}),
                                 .rope = arch::Rope(),
                                 .attention_scale = 0.09};
  std::vector<arch::Architecture> models(11, llama);
  arch::Architecture& qwen = models[1];
  qwen.family = "qwen3";
  qwen.query_key_norm = arch::QueryKeyNorm::per_head;
  qwen.window = 70;
  qwen.layer_specs[0].slides = qwen.layer_specs[2].slides = true;
  qwen.is_stored_in_bfloat16 = true;

  arch::Architecture& gemma = models[2];
  gemma.family = "gemma2";
  gemma.head_dim = 256;
  gemma.norm = arch::NormKind::rms_one_plus_weight;
  gemma.norm_after = true;
  gemma.scaled_embedding = true;
  gemma.activation = arch::Activation::gelu_tanh;
  gemma.score_cap = 3;
  gemma.logit_cap = 6;
  gemma.window = qwen.window;
  gemma.layer_specs = qwen.layer_specs;

  arch::Architecture& olmo = models[3];
  olmo.family = "olmo2";
  olmo.norm_before = false;
  olmo.norm_after = true;
  olmo.query_key_norm = arch::QueryKeyNorm::across_heads;
  olmo.qkv_clip = 2;

  arch::Architecture& gpt = models[4];
  gpt.family = "gpt2";
  gpt.naming = arch::Naming::gpt2;
  gpt.head_dim = 64;
  gpt.kv_heads = gpt.heads;
  gpt.norm = arch::NormKind::layer;
  gpt.rope.reset();
  gpt.gated_mlp = false;
  gpt.qkv_bias = true;
  gpt.attention_output_bias = true;
  gpt.mlp_bias = true;
  gpt.tied_head = true;

  arch::Architecture& phi = models[5];
  phi.family = "phi3";
  phi.naming = arch::Naming::phi3;
  phi.head_dim = 96;
  phi.rope->share_of_head = 0.75;
  phi.rope->amplitude = 1.2;

  arch::Architecture& mixture = models[6];
  mixture.family = "qwen3_moe";
  mixture.layer_specs[0] = {.mlp_width = 136, .experts = {{.count = 9, .active = 2}}};
  mixture.layer_specs[2] = {.mlp_width = 43,
                            .experts = {{.count = 9, .active = 3, .weights_sum_to_one = true}}};

  arch::Architecture& oss = models[7];
  oss.family = "gpt_oss";
  oss.naming = arch::Naming::gpt_oss;
  oss.head_dim = 64;
  oss.has_sinks = true;
  oss.activation = arch::Activation::clamped_swiglu;
  oss.mlp_bias = true;
  oss.format_of = [](const arch::StoredBlock& block) {
    return block.expert && block.is_projection ? std::optional(arch::mxfp4_format) : std::nullopt;
  };
  oss.layer_specs.assign(3, {.mlp_width = 32 * (ranks + 1), .experts = {{.count = 3, .active = 3}}});

  arch::Architecture& packed = models[8];
  packed.family = "quantised";
  packed.format_of = format_by_matrix;
  make_like_gemma4(models[9]);
  make_like_qwen3_5(models[10]);
  return models;
}

// Two right backends may round such a choice apart in bfloat16.
bool chooses_experts(const arch::Architecture& model) {
  return std::ranges::any_of(model.layer_specs,
                             [](const arch::LayerSpec& own) { return own.active_mlps() < own.all_mlps(); });
}

double share_of_replies_that_differ(const Trial& trial, Engine& ours, Engine& exact) {
  constexpr int max_tokens = 12;
  double differing = 0;
  double all = 0;
  for (const Sampling& sampling : {Sampling{.temperature = 0}, Sampling{}, Sampling{.is_paired = true},
                                   Sampling{.temperature = 0.7, .top_k = 400, .top_p = 0.99}}) {
    const std::vector<Sample> first = trial.samples(ours, sampling, max_tokens);
    const std::vector<Sample> second = trial.samples(exact, sampling, max_tokens);
    for (size_t i = 0; i < first.size(); ++i) differing += first[i].tokens == second[i].tokens ? 0 : 1;
    all += static_cast<double>(first.size());
  }
  return differing / all;
}

}  // namespace

std::vector<Agreement> check_against_cpu(std::optional<int> gpu, Collective& group) {
  std::vector<Agreement> found;
  SingleRank alone;
  for (const arch::Architecture& model : small_models(group.size())) {
    const auto add = [&](const char* subject, double error, double tolerance) {
      found.push_back({fmt::format("{} {}", model.family, subject), error, tolerance});
    };
    const Trial trial(model, trial_length, {0, model.vocabulary});
    const arch::RandomWeights weights(model);
    Engine exact(model, weights, {.uses_reference = true}, alone);
    Engine ours(model, weights, {.gpu = gpu}, group);
    const std::vector<double> expected = trial.log_probabilities(exact);
    add("float32 log-probabilities", distance(trial.log_probabilities(ours), expected), 1e-3);
    add("float32 activations", relative_distance(trial.activations(ours), trial.activations(exact)), 1e-4);
    // Rounding may carry a rare draw over to the next token.
    add("float32 share of replies", share_of_replies_that_differ(trial, ours, exact), 0.05);
    if (chooses_experts(model) || (gpu && !model::gpu_has_bfloat16(*gpu))) continue;

    // bfloat16 has no fixed tolerance, so the measure is what the same rounding costs the reference.
    Engine rounded(model, weights,
                   {.dtype = Dtype::bfloat16, .uses_reference = true, .rounds_like_gpu = true}, alone);
    Engine our_rounded(model, weights, {.dtype = Dtype::bfloat16, .gpu = gpu}, group);
    const double rounding_error = distance(trial.log_probabilities(rounded), expected);
    add("bfloat16 log-probabilities", distance(trial.log_probabilities(our_rounded), expected),
        3 * rounding_error);
    if (!gpu) continue;
    const std::vector<Sample> replies = trial.samples(our_rounded, {.temperature = 0}, 12);
    const std::vector<Sample> expected_replies = trial.samples(exact, {.temperature = 0}, 12);
    add("bfloat16 greedy choices", trial.gap_where_replies_part(replies, expected_replies, exact),
        3 * rounding_error);
    add("bfloat16 patches that are idle", trial.effect_of_idle_patches(our_rounded), 0.01);
  }
  return found;
}

Agreement check_graph_memory(int gpu, Collective& group, int captures) {
  arch::Architecture model = small_models(group.size())[0];
  model.layers = 1;
  Engine engine(model, arch::RandomWeights(model), {.gpu = gpu}, group);
  const std::vector<GenerateTask> tasks{{.prompt = {{1, 2, 3}}}};
  int64_t early = 0;
  for (int capture = 0; capture < captures; ++capture) {
    // The second of the two decode steps is captured.
    engine.generate(tasks, {.max_tokens = 3}, {.samples = 1, .tokens = 16, .bytes = int64_t{1} << 30});
    if (capture == captures / 10) early = model::gpu_bytes_reserved();
    if (capture + 1 < captures) engine.forget();
  }
  // Each pool that was not given back would add at least 2 MiB.
  return {fmt::format("MiB gained over {} graph captures", captures),
          static_cast<double>(model::gpu_bytes_reserved() - early) / 0x1p20, 32};
}

}  // namespace patchsweep::engine
