#pragma once

#include <map>

#include "src/engine/context.h"

namespace patchsweep {

// The keys and values of a batch's prompts, each run once however many tasks have it. Short runs are joined
// into pages, so that a step attends to a few pages and not to each task's runs.
class PromptKeys {
 public:
  struct Page {
    Tensor keys_and_values;  // as a run's
    // [tasks, 3]: where a task's run begins and ends in the page, and where the token after its prompt would
    // stand there.
    Tensor places;
  };

  explicit PromptKeys(int64_t tasks) : tasks_(tasks) {}

  // For each task in turn.
  void add(const Context& prompt);
  std::vector<Page> finish();

 private:
  struct Draft {
    std::vector<Tensor> runs;
    int64_t length = 0;
    std::vector<int64_t> places;
  };

  struct Place {
    size_t draft;
    int64_t begin;
    int64_t length;
  };

  Place store(const Context::Run& run, size_t depth);

  int64_t tasks_;
  int64_t added_ = 0;
  std::vector<Draft> drafts_;
  std::map<size_t, size_t> open_;  // a draft for each depth of run, so that no task has two runs in a page
  std::map<Digest, Place> stored_;
};

}  // namespace patchsweep
