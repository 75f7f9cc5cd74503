#include "src/engine/self_check.h"

#include <algorithm>
#include <cmath>

namespace patchsweep {
namespace {

std::vector<Architecture> small_models(int ranks) {
  const Architecture llama{.family = "llama",
                           .layers = 3,
                           .hidden = 64,
                           .heads = 2 * std::max(3, ranks),
                           .kv_heads = 2,
                           .head_dim = 16,
                           .mlp_width = 131,
                           .vocabulary = 521,
                           .context = 128,
                           .rope = Rope(),
                           .attention_scale = 0.25,
                           .slides = {false, false, false}};
  std::vector<Architecture> models(5, llama);
  Architecture& qwen = models[1];
  qwen.family = "qwen3";
  qwen.query_key_norm = QueryKeyNorm::per_head;
  qwen.window = 9;
  qwen.slides = {true, false, true};

  Architecture& gemma = models[2];
  gemma.family = "gemma2";
  gemma.norm = NormKind::rms_one_plus_weight;
  gemma.norm_after = gemma.scaled_embedding = true;
  gemma.activation = Activation::gelu_tanh;
  gemma.score_cap = 3;
  gemma.logit_cap = 6;
  gemma.window = qwen.window;
  gemma.slides = qwen.slides;

  Architecture& olmo = models[3];
  olmo.family = "olmo2";
  olmo.norm_before = false;
  olmo.norm_after = true;
  olmo.query_key_norm = QueryKeyNorm::across_heads;
  olmo.qkv_clip = 2;

  Architecture& gpt = models[4];
  gpt.family = "gpt2";
  gpt.naming = Naming::gpt2;
  gpt.kv_heads = gpt.heads;
  gpt.norm = NormKind::layer;
  gpt.rope.reset();
  gpt.gated_mlp = false;
  gpt.qkv_bias = gpt.attention_output_bias = gpt.mlp_bias = gpt.tied_head = true;
  return models;
}

struct Outcomes {
  std::vector<double> log_probabilities;
  std::vector<float> activations;
  std::vector<Sample> samples;
};

Outcomes outcomes_of(const Architecture& model, const EngineOptions& options, Collective& group) {
  Engine engine = Engine::with_random_weights(model, options, group);
  ScoreTask scoring{.prompt = {.cuts = {16}}, .answers = {{7}, {400, 31, 520}, {2, 99}}, .first_patched = 5};
  for (int position = 0; position < 40; ++position)
    scoring.prompt.tokens.push_back(position * 37 % model.vocabulary);
  const auto source = std::make_shared<const Source>(
      Source{.added = {{{11, 12, 13}}, {{14, 15}}}, .subtracted = {{{16, 17}}}});
  CaptureTask capturing{.prompt = scoring.prompt};
  for (const Site site : {Site::attn, Site::attn_added, Site::mlp, Site::mlp_added, Site::resid}) {
    for (const int position : {5, 33, 39}) {
      scoring.patches.push_back({.site = site,
                                 .operation = static_cast<Operation>(scoring.patches.size() % 4),
                                 .layers = {position % 2, 2},
                                 .positions = {position},
                                 .scale = 3,
                                 .source = source});
      capturing.probes.push_back({site, 2, position});
    }
  }
  capturing.patch = scoring.patches[1];
  scoring.patches[3].lasts_from = 40;
  scoring.patches[4].random = Digest();

  const Scores scores = engine.score(scoring);
  Outcomes outcomes{.log_probabilities = scores.clean, .activations = engine.capture(capturing)};
  for (const auto& cell : scores.patched)
    std::ranges::copy(cell, std::back_inserter(outcomes.log_probabilities));
  std::vector<ScoreTask> unpatched(3, {.prompt = scoring.prompt, .answers = {{7}, {400, 31}}});
  unpatched[1].prompt.tokens.pop_back();
  unpatched[2].prompt.tokens[20] = 5;
  for (const Scores& item : engine.score_unpatched(unpatched))
    std::ranges::copy(item.clean, std::back_inserter(outcomes.log_probabilities));
  const std::vector<GenerateTask> tasks{
      {.prompt = scoring.prompt, .samples = 8},
      {.prompt = scoring.prompt, .patch = capturing.patch, .first_sample = 8, .samples = 8},
      {.prompt = unpatched[1].prompt, .samples = 3},
      {.prompt = scoring.prompt, .patch = scoring.patches[3], .samples = 3}};
  for (const Sampling& sampling : {Sampling{.temperature = 0}, Sampling{}, Sampling{.is_paired = true},
                                   Sampling{.temperature = 0.7, .top_k = 400, .top_p = 0.99}}) {
    std::ranges::copy(
        engine.generate(tasks, {.sampling = sampling, .max_tokens = 12, .end_tokens = {1, 2, 3, 4, 5}}),
        std::back_inserter(outcomes.samples));
  }
  return outcomes;
}

// The length of the difference, so no single value is off by more.
template <class Number>
double distance(const std::vector<Number>& first, const std::vector<Number>& second) {
  double squares = 0;
  for (size_t i = 0; i < first.size(); ++i) squares += std::pow(first[i] - second[i], 2);
  return std::sqrt(squares);
}

double share_that_differs(const std::vector<Sample>& first, const std::vector<Sample>& second) {
  double differing = 0;
  for (size_t i = 0; i < first.size(); ++i) differing += first[i].tokens == second[i].tokens ? 0 : 1;
  return differing / static_cast<double>(first.size());
}

}  // namespace

std::string Agreement::describe() const {
  return fmt::format("{:<4} {:<38} off by {:.1e}, may be {:.1e}", passes() ? "ok" : "FAIL", subject, error,
                     tolerance);
}

std::vector<Agreement> check_against_cpu(std::optional<int> gpu, Collective& group) {
  std::vector<Agreement> found;
  SingleRank alone;
  for (const Architecture& model : small_models(group.size())) {
    const Outcomes exact = outcomes_of(model, {}, alone);
    const Outcomes ours = outcomes_of(model, {.gpu = gpu, .acts_as_gpu = true}, group);
    const double length = distance(exact.activations, std::vector<float>(exact.activations.size()));
    found.push_back({model.family + " float32 log-probabilities",
                     distance(ours.log_probabilities, exact.log_probabilities), 1e-3});
    found.push_back({model.family + " float32 activations",
                     distance(ours.activations, exact.activations) / length, 1e-4});
    // Rounding may carry a rare draw over to the next token.
    found.push_back(
        {model.family + " float32 share of replies", share_that_differs(ours.samples, exact.samples), 0.05});

    // bfloat16 has no fixed tolerance, so the measure is what it costs on one CPU rank.
    const auto rounding_error = [&](std::optional<int> device, Collective& ranks) {
      return distance(outcomes_of(model, {Dtype::bfloat16, device}, ranks).log_probabilities,
                      exact.log_probabilities);
    };
    found.push_back({model.family + " bfloat16 log-probabilities", rounding_error(gpu, group),
                     3 * rounding_error(std::nullopt, alone)});
  }
  return found;
}

}  // namespace patchsweep
