#include "src/engine/prompt_keys.h"

#include <ATen/ops/cat.h>

namespace patchsweep {
namespace {

// Joining holds a page twice for a moment.
constexpr int64_t page_tokens = 2048;

void join(std::vector<Tensor>& runs) {
  if (runs.size() > 1) runs = {at::cat(runs, 3)};
}

}  // namespace

PromptKeys::Place PromptKeys::store(const Context::Run& run, size_t depth) {
  if (const auto found = run.name ? stored_.find(*run.name) : stored_.end();
      found != stored_.end() && found->second.length >= run.length())
    return found->second;
  if (!open_.contains(depth) || drafts_[open_[depth]].length + run.length() > page_tokens) {
    if (open_.contains(depth)) join(drafts_[open_[depth]].runs);
    open_[depth] = drafts_.size();
    drafts_.push_back({.places = std::vector<int64_t>(3 * tasks_)});
  }
  Draft& draft = drafts_[open_[depth]];
  const Place place{open_[depth], draft.length, run.length()};
  draft.runs.push_back(run.keys_and_values);
  draft.length += run.length();
  if (run.name) stored_[*run.name] = place;
  return place;
}

void PromptKeys::add(const Context& prompt) {
  int64_t tokens_left = prompt.length();
  for (size_t depth = 0; depth < prompt.runs().size(); ++depth) {
    const Context::Run& run = prompt.runs()[depth];
    const Place place = store(run, depth);
    std::ranges::copy(std::array{place.begin, place.begin + run.length(), place.begin + tokens_left},
                      drafts_[place.draft].places.begin() + 3 * added_);
    tokens_left -= run.length();
  }
  ++added_;
}

std::vector<PromptKeys::Page> PromptKeys::finish() {
  std::vector<Page> pages;
  for (Draft& draft : drafts_) {
    join(draft.runs);
    pages.push_back({draft.runs[0], to_tensor(draft.places, draft.runs[0].device()).view({-1, 3})});
  }
  return pages;
}

}  // namespace patchsweep
