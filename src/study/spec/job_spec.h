#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "src/study/spec/axis_spec.h"
#include "src/study/spec/model_spec.h"
#include "src/study/spec/patch_spec.h"

namespace patchsweep::study {

struct JobSpec;

// What the keys of one kind of job say. Each kind's file derives its own.
class KindSpec {
 public:
  virtual ~KindSpec() = default;

  // Its texts that may hold variables.
  virtual std::vector<const TextTemplate*> templates() const { return {}; }

  // True if the model writes a thought after the prompt. The prefill then follows that thought.
  virtual bool thinks_first() const { return false; }

  // The most tokens that the model writes in one reply.
  virtual int longest_reply() const { return 0; }

  // For a kind that takes over another job's items and cells. Throws if that job will not do.
  virtual void follow(const JobSpec&) {}
};

// What { best = ... } ranks a job's cells by.
enum class RankedBy { nothing, first_answer, label, estimate };

// How a kind of job is written in a study.
struct KindSyntax {
  std::string name;
  Row keys;  // beside those that all jobs have
  RankedBy ranked_by = RankedBy::nothing;
  bool has_own_items = true;  // otherwise it has no prompts or patches, and `parse` may set `follows`
  void (*parse)(const Setting& setting, const fs::path& folder, JobSpec& job) = nullptr;
};

struct JobSpec {
  struct Dependency {
    std::string job;
    std::string place;
  };

  // Which of its cells a job runs, so that jobs can share a list of patches and still run a part of it each.
  struct Only {
    std::optional<std::vector<int>> patches;  // sorted; unset for all
    bool has_controls = true;

    bool has_patch(int patch) const { return !patches || std::ranges::binary_search(*patches, patch); }
  };

  std::string name;
  std::string place;
  std::string kind;
  RankedBy ranked_by = RankedBy::nothing;
  bool on_demand = false;  // it runs only if another job needs it

  std::optional<ModelSpec> own_model;  // unset: the study's

  // The kind's `parse` fills these in.
  std::shared_ptr<KindSpec> own;
  std::optional<Dependency> follows;  // the job whose items and cells this one has

  std::vector<PromptTemplate> prompts;
  TextTemplate prefill;
  std::optional<bool> chat;
  std::optional<TextTemplate> focus;  // the span that token roles are counted from
  std::vector<AxisSpec> axes;
  std::vector<PatchSpec> patches;  // those that are swept, and then those that are held
  Only only;
  Row analysed_columns;  // those that the study's analyses read; whoever parses the analyses fills this in

  template <class Spec>
  const Spec& own_as() const {
    return dynamic_cast<const Spec&>(*own);
  }

  std::span<const PatchSpec> swept_patches() const;
  std::span<const PatchSpec> held_patches() const {
    return std::span(patches).subspan(swept_patches().size());
  }

  // Beside the prompt, the texts that decide a baseline; and, beside the sources' own prompts, those that
  // decide the patches.
  std::vector<const TextTemplate*> baseline_templates() const;
  std::vector<const TextTemplate*> patch_templates() const;

  // Those that reach the model before its answer: in a prompt or in `prefill`.
  Row prompt_variables() const;

  std::vector<Dependency> dependencies() const;
  bool has_fitted_source() const;
  bool takes_rows_of_a_job() const;
};

// Files are found from `folder`.
JobSpec parse_job(const Setting& setting, const fs::path& folder, std::span<const KindSyntax> kinds);

}  // namespace patchsweep::study
