#include "analysis/observe/thought_counts.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/measure/thoughts.h"

namespace patchsweep::analysis {
namespace {

ThoughtCounts count_scored(const store::JobRows& job) {
  const store::JobRecord& record = job.record();
  ThoughtCounts counts;
  job.scan([&](const store::ResultRow& row) {
    if (row.address().row % std::ssize(record.answers) != 0) return;
    const int32_t tokens = row.get(field::n_tokens);
    const bool is_finished = row.get(field::finish) == "stop";
    const bool has_words = !is_finished || measure::has_thought(row.get(field::thought_text));
    ++counts.replies;
    counts.with_tokens += tokens > 0 || !is_finished ? 1 : 0;
    counts.unfinished += is_finished ? 0 : 1;
    counts.thoughts += has_words ? 1 : 0;
    counts.tokens += has_words ? tokens : 0;
  });
  return counts;
}

// A chat API may give the thought apart from the reply.
ThoughtCounts count_written(const store::JobRows& job) {
  const bool keeps_apart = job.find(std::string(field::thought_text.name)) != nullptr;
  ThoughtCounts counts;
  job.scan([&](const store::ResultRow& row) {
    const bool is_apart = keeps_apart && !trim(row.get(field::thought_text)).empty();
    ++counts.replies;
    counts.thoughts += is_apart || measure::has_thought(row.reply()) ? 1 : 0;
  });
  return counts;
}

}  // namespace

ThoughtCounts count_thoughts(const store::JobRows& job) {
  if (job.record().thoughts > 0) return count_scored(job);
  return job.record().kind == "generate" ? count_written(job) : ThoughtCounts();
}

std::optional<std::string> describe_thoughts(const store::JobRows& job) {
  const store::JobRecord& record = job.record();
  const ThoughtCounts counts = count_thoughts(job);
  if (counts.thoughts == 0) {
    if (record.thoughts == 0 || counts.replies == 0) return std::nullopt;
    return fmt::format("The model was free to think before it answered in '{}', and never did.", record.name);
  }
  std::string text = fmt::format("The model thought before it answered in {} of the {} replies of '{}'",
                                 format_count(counts.thoughts), format_count(counts.replies), record.name);
  if (record.thoughts == 0) return text + ". Only what it said after the thought was read.";
  text += fmt::format(", for {} on average. The answers were scored after each thought.",
                      format_count(counts.tokens / counts.thoughts, "token"));
  if (counts.unfinished > 0)
    text += fmt::format(" {} never came to an answer, and so are in no share.",
                        format_count(counts.unfinished, "thought"));
  return text;
}

}  // namespace patchsweep::analysis
