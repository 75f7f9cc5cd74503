#pragma once

#include "jobs/kinds/job_kind.h"

namespace patchsweep::jobs {

// Turns the sources of a job's patches into tokens.
class Sources {
 public:
  explicit Sources(const JobSetting& job);

  // The job's variables that reach a source's own prompts.
  std::set<study::Variable> variables() const;

  // The patch with its source, but with no layers, positions or scale yet. `text` is the item's prompt.
  Patch patch_for(int index, const ItemPlan& plan, const text::PromptText& text) const;

  // Reads the prompt itself, from `first` on.
  static std::shared_ptr<const Source> aligned(const Prompt& prompt, int first);

 private:
  struct Mean {
    std::vector<study::Variable> inherited;
    mutable std::map<Row, std::shared_ptr<const Source>> recent;  // by the values of `inherited`
  };

  std::shared_ptr<const Source> mean_for(int patch, int64_t item, bool chat) const;
  std::vector<Prompt> encode_term(int patch, size_t term, const Row& inherited, bool chat) const;
  void swap_into(Patch& patch, const study::SourceSpec& spec, const ItemPlan& plan,
                 text::PromptText text) const;

  JobSetting job_;
  std::vector<Mean> means_;  // for each patch
};

}  // namespace patchsweep::jobs
