#include "src/measure/vocabulary.h"

#include <algorithm>

namespace patchsweep::measure {
namespace {

std::vector<std::string> all_phrases(const Phrases& own, const Phrases& added) {
  std::vector<std::string> all;
  for (const Phrases* source : {&own, &added}) {
    for (const auto& [label, phrases] : *source) all.insert(all.end(), phrases.begin(), phrases.end());
  }
  return all;
}

}  // namespace

Lexicon::Lexicon(const Phrases& own, const Phrases& added)
    : pattern_(io::pattern_of_phrases(all_phrases(own, added))), any_phrase_(pattern_) {
  for (const Phrases* source : {&added, &own}) {
    for (const auto& [label, phrases] : *source)
      entries_.push_back({label, io::Regex("\\A" + io::pattern_of_phrases(phrases) + "\\z")});
  }
}

Labels Lexicon::labels_in(std::string_view text) const {
  Labels labels;
  for (const std::string_view phrase : any_phrase_.find_all(text)) {
    labels.insert(std::ranges::find_if(entries_, [&](const Entry& entry) {
                    return entry.whole_phrase.finds(phrase);
                  })->label);
  }
  return labels;
}

std::string sole_label(const Labels& labels) {
  return labels.size() == 1 ? *labels.begin() : std::string(unknown_label);
}

}  // namespace patchsweep::measure
