#pragma once

#include <variant>

#include "src/study/axis_spec.h"
#include "src/study/patch_spec.h"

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
};

struct CaptureSpec {
  std::vector<Site> sites;
  Sweep<LayerSet> layers;
  std::vector<TokenSelector> tokens;
};

enum class JobKindName { score, generate, capture };
inline constexpr Names<JobKindName, 3> job_kinds{"job kind", {"score", "generate", "capture"}};

struct JobSpec {
  std::string name;
  std::string place;
  std::variant<ScoreSpec, GenerateSpec, CaptureSpec> kind;  // in the order of JobKindName

  std::vector<TextTemplate> prompts;
  std::optional<TextTemplate> system;
  TextTemplate prefill;
  std::optional<bool> chat;
  std::optional<TextTemplate> focus;  // the span that token roles are counted from
  std::vector<AxisSpec> axes;
  std::vector<PatchSpec> patches;

  JobKindName kind_name() const { return static_cast<JobKindName>(kind.index()); }

  // Beside the prompt, the texts that decide a baseline; and those that decide the patches.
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
