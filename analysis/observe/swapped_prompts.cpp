#include "analysis/observe/swapped_prompts.h"

#include <algorithm>

#include "analysis/observe/answer_scores.h"

namespace patchsweep::analysis {

SwappedPrompts::SwappedPrompts(const store::JobRows& job, const std::string& place)
    : variables_(job, job.record().prompt_variables, place) {
  const store::JobRecord& record = job.record();
  if (std::ssize(record.swaps) != record.patches)
    throw InputError("{0}: '{1}' was saved before swaps were recorded; run the study with --redo {1}", place,
                     record.name);
  const Table names{record.prompt_variables};
  for (const std::map<std::string, std::string>& swap : record.swaps) {
    if (swap.empty())
      throw InputError(
          "{}: only a swap has a gap to recover, and a patch of '{}' has another source; choose another "
          "measure",
          place, record.name);
    std::map<size_t, TargetReader>& readers = swaps_.emplace_back();
    for (const auto& [variable, text] : swap)
      readers.try_emplace(names.find_loosely(variable).value(), job, study::TextTemplate::parse(text, place),
                          place);
  }
  AnswerScores scores(record, AnswerScores::Thoughts::averaged);
  Row answers(record.answers.size());
  job.scan([&](const store::ResultRow& row) {
    if (row.arm() != Arm::baseline) return;
    answers[row.address().row % answers.size()] = row.get(field::answer);
    if (!scores.add(row)) return;
    auto& by_answer = log_probabilities_[{row.get(field::prompt_index), variables_(row)}];
    for (size_t answer = 0; answer < answers.size(); ++answer)
      by_answer[answers[answer]] = scores.log_probabilities()[answer];
  });
}

double SwappedPrompts::logit_difference(const store::ResultRow& row, const std::string& answer,
                                        const std::string& rival) {
  PromptKey swapped{row.get(field::prompt_index), variables_(row)};
  for (auto& [variable, other_text] : swaps_[row.get(field::patch)])
    swapped.second[variable] = other_text(row);
  const auto found = log_probabilities_.find(swapped);
  if (found == log_probabilities_.end() || !found->second.contains(answer) || !found->second.contains(rival))
    return undefined;
  return found->second.at(answer) - found->second.at(rival);
}

}  // namespace patchsweep::analysis
