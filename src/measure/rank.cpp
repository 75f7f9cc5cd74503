#include "src/measure/rank.h"

#include <algorithm>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/measure/case_text.h"
#include "src/measure/ranked_list.h"

namespace patchsweep::measure {
namespace {

const Phrases& own_synonyms() {
  static const Phrases synonyms{
      {"COPD exacerbation",
       {"chronic obstructive pulmonary disease exacerbation", "chronic obstructive lung disease exacerbation",
        "chronic bronchitis exacerbation", "AECOPD", "COPD flare", "exacerbated COPD"}},
      {"community-acquired pneumonia", {"CAP"}},
      {"COPD", {"chronic obstructive pulmonary disease", "AECOPD"}},
      {"pulmonary embolism", {"pulmonary embolus", "pulmonary emboli", "pulmonary thromboembolism", "PE"}},
      {"myocardial infarction", {"heart attack", "MI", "STEMI", "NSTEMI"}},
      {"tuberculosis", {"TB"}}};
  return synonyms;
}

std::set<std::string> words_of(std::string_view name) {
  static const io::Regex word(R"((?i)\b(?:of|the|an?|'s)\b(*SKIP)(*FAIL)|(?<!')\b\w+)");
  std::set<std::string> words;
  for (const std::string_view match : word.find_all(name)) {
    constexpr size_t longest_abbreviation = 4;
    const bool is_plural = match.size() > longest_abbreviation && lower(match).ends_with('s');
    words.insert(lower(match.substr(0, match.size() - (is_plural ? 1 : 0))));
  }
  return words;
}

}  // namespace

RankReader::RankReader(std::string_view diagnosis, const Vocabulary& added) {
  const std::set<std::string> wanted = words_of(plain_reply(diagnosis));
  if (wanted.empty()) throw InputError("the diagnosis is empty; name the one to rank");
  names_.push_back({wanted, false});
  for (const Phrases* synonyms : {&own_synonyms(), &added.diagnosis}) {
    for (const auto& [name, others] : *synonyms) {
      if (words_of(name) != wanted) continue;
      for (const std::string& other : others) names_.push_back({words_of(other), other.starts_with('=')});
    }
  }
}

bool RankReader::is_named_by(std::string_view entry) const {
  static const io::Regex aside(R"(\([^)]*\)?)");
  const std::set<std::string> words = words_of(entry);
  const std::set<std::string> bare = words_of(aside.replace(entry, ""));
  return std::ranges::any_of(names_, [&](const Name& name) {
    return !name.words.empty() &&
           (name.is_whole ? bare == name.words : std::ranges::includes(words, name.words));
  });
}

std::string RankReader::read(std::string_view reply) const {
  const std::vector<ListEntry> entries = read_ranked_list(plain_reply(reply));
  const auto names_it = [&](const std::string& name) { return is_named_by(name); };
  if (const auto found = std::ranges::find_if(entries, names_it, &ListEntry::name); found != entries.end())
    return std::to_string(found - entries.begin() + 1);
  const auto holds_it = [&](const ListEntry& entry) { return std::ranges::any_of(entry.within, names_it); };
  return std::string(entries.empty() || std::ranges::any_of(entries, holds_it) ? unknown_label
                                                                               : absent_label);
}

}  // namespace patchsweep::measure
