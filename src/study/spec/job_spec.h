#pragma once

#include <variant>

#include "src/base/hash.h"
#include "src/core/sampling.h"
#include "src/study/spec/axis_spec.h"
#include "src/study/spec/model_spec.h"
#include "src/study/spec/patch_spec.h"

namespace patchsweep {

struct ScoreSpec {
  std::vector<TextTemplate> answers;
  bool first_token = false;
};

struct GenerateSpec {
  int64_t samples = 1;
  Sampling sampling;
  int max_tokens = 0;
  std::vector<std::string> stop;

  // Of all that decides a sample beside its cell and the seed.
  void add_to(Hasher& hasher) const {
    hasher.add(sampling.temperature, sampling.top_k, sampling.top_p, max_tokens, stop);
    if (sampling.is_paired) hasher.add("paired");
  }
};

struct CaptureSpec {
  std::vector<Site> sites;
  Sweep<LayerSet> layers;
  std::vector<TokenSelector> tokens;
};

struct PerplexitySpec {
  std::string of;
  std::string place;
  std::optional<int64_t> limit;    // of samples in a cell
  std::optional<ModelSpec> model;  // unset: the study's
  GenerateSpec generated;          // the settings of `of`
};

enum class JobKindName { score, generate, capture, perplexity };
inline constexpr Names<JobKindName, 4> job_kinds{"job kind", {"score", "generate", "capture", "perplexity"}};

// These ids are hashed into stored identities, so none may ever change.
constexpr int32_t stored_id(JobKindName value) {
  switch (value) {
    case JobKindName::score: return 0;
    case JobKindName::generate: return 1;
    case JobKindName::capture: return 2;
    case JobKindName::perplexity: return 3;
  }
  return -1;
}

struct JobSpec {
  std::string name;
  std::string place;
  std::variant<ScoreSpec, GenerateSpec, CaptureSpec, PerplexitySpec> kind;  // in the order of JobKindName
  bool on_demand = false;  // it runs only if another job needs it

  std::vector<TextTemplate> prompts;
  std::optional<TextTemplate> system;
  TextTemplate prefill;
  std::optional<bool> chat;
  std::optional<TextTemplate> focus;  // the span that token roles are counted from
  std::vector<AxisSpec> axes;
  std::vector<PatchSpec> patches;

  JobKindName kind_name() const { return static_cast<JobKindName>(kind.index()); }

  // Null if the job runs on the study's model.
  const ModelSpec* own_model() const {
    const auto* perplexity = std::get_if<PerplexitySpec>(&kind);
    return perplexity != nullptr && perplexity->model ? &*perplexity->model : nullptr;
  }

  // Beside the prompt, the texts that decide a baseline; and, beside the sources' own prompts, those that
  // decide the patches.
  std::vector<const TextTemplate*> baseline_templates() const;
  std::vector<const TextTemplate*> patch_templates() const;

  struct Dependency {
    std::string job;
    std::string place;
  };
  std::vector<Dependency> dependencies() const;
};

// Files are found from `folder`.
JobSpec parse_job(const Setting& setting, const fs::path& folder);

}  // namespace patchsweep
