#include <algorithm>
#include <cmath>
#include <map>

#include "jobs/kinds/thinking/thinking.h"
#include "src/io/encoding.h"

namespace patchsweep::jobs {
namespace {

// Finds where a reply's thought ends. It reads only a few tokens at a time, since it is asked after each one.
class ThoughtReader {
 public:
  explicit ThoughtReader(const text::Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // True once the rest of the reply cannot matter. `opening` is the mark that the prompt ends with, if any.
  bool has_seen_enough(std::span<const TokenId> reply, const std::string& opening) const {
    if (reply.size() == longest_mark && opening.empty() && !opens_thought(reply)) return true;
    return has_just_closed(reply.first(reply.size() - 1), opening) && !is_blank(reply.back());
  }

  // The tokens before the answer: the thought with its marks, and the space after it. There are none if the
  // reply is an answer from its start. It is unset if the thought is never closed.
  std::optional<Tokens> thought_in(std::span<const TokenId> reply, const std::string& opening) const {
    if (opening.empty() && !opens_thought(reply)) return Tokens();
    for (size_t end = 1; end <= reply.size(); ++end) {
      if (!has_just_closed(reply.first(end), opening)) continue;
      while (end < reply.size() && is_blank(reply[end])) ++end;
      return Tokens(reply.begin(), reply.begin() + static_cast<ptrdiff_t>(end));
    }
    return std::nullopt;
  }

  std::string text_of(std::span<const TokenId> tokens) const {
    return io::repair_utf8(reply_bytes(tokens, tokenizer_));
  }

 private:
  static constexpr size_t longest_mark = 16;  // in tokens

  std::string start_of(std::span<const TokenId> reply) const {
    return text_of(reply.first(std::min(reply.size(), longest_mark)));
  }

  // gpt-oss may go straight to its final channel, which counts as the end of a thought.
  bool opens_thought(std::span<const TokenId> reply) const {
    const std::string start = start_of(reply);
    return measure::starts_with_thought(start) || measure::closes_thought(start);
  }

  bool has_just_closed(std::span<const TokenId> reply, const std::string& opening) const {
    const std::string end = text_of(reply.last(std::min(reply.size(), 2 * longest_mark)));
    return measure::closes_thought_begun_in(opening + start_of(reply), end);
  }

  bool is_blank(TokenId token) const { return measure::says_nothing(text_of({&token, 1})); }

  const text::Tokenizer& tokenizer_;
};

struct Thought {
  Tokens tokens;
  engine::Finish finish = engine::Finish::stop;  // any other if it was never closed
  size_t answers = 0;
  std::optional<size_t> scored_by;  // an index among the score tasks
};

void add_rows(const Thought& thought, const std::string& text, std::span<const engine::Scores> scores,
              store::Columns& outcomes) {
  for (size_t answer = 0; answer < thought.answers; ++answer) {
    double logprob = NAN;
    if (thought.scored_by) {
      const auto& [clean, patched] = scores[*thought.scored_by];
      logprob = (patched.empty() ? clean : patched[0])[answer];
      if (!std::isfinite(logprob)) throw engine::not_a_number();
    }
    outcomes.push(field::logprob, logprob);
    outcomes.push(field::thought_text, answer == 0 ? text : "");
    outcomes.push(field::n_tokens, std::ssize(thought.tokens));
    outcomes.push(field::finish, engine::finish_names.of(thought.finish));
  }
}

}  // namespace

engine::ScoreTask task_after_thought(const engine::GenerateTask& task, const ThinkingWork::Question& question,
                                     const Tokens& thought) {
  engine::ScoreTask scored{.prompt = task.prompt, .answers = question.answers};
  Tokens& tokens = scored.prompt.tokens;
  // All thoughts of one prompt share it.
  if (!thought.empty()) scored.prompt.cuts.push_back(static_cast<int>(tokens.size()));
  tokens.insert(tokens.end(), thought.begin(), thought.end());
  tokens.insert(tokens.end(), question.prefill.begin(), question.prefill.end());
  if (task.patch) scored.patches = {*task.patch};
  return scored;
}

store::Columns think_and_score(const ThinkingWork& work, WorkerTools& tools) {
  LoadedModel& model = tools.model();
  const ThoughtReader reader(model.tokenizer);
  // If any prompt opens a thought, no reply is broken off for want of an opening mark of its own.
  const std::string any_opening =
      std::ranges::max(work.questions, {}, &ThinkingWork::Question::opening).opening;
  const engine::GenerateOptions options{
      .sampling = work.sampling,
      .max_tokens = work.max_tokens,
      .end_tokens = work.end_tokens,
      .stops = [&](const Tokens& reply) { return reader.has_seen_enough(reply, any_opening); }};
  const std::vector<engine::Sample> replies = model.engine.generate(work.tasks, options, tools.budget);

  std::vector<Thought> thoughts;
  std::vector<engine::ScoreTask> to_score;
  for (size_t task = 0; task < work.tasks.size(); ++task) {
    const ThinkingWork::Question& question = work.questions[task];
    std::map<Tokens, size_t> scored;  // the same thought is scored once
    for (int64_t sample = 0; sample < work.tasks[task].samples; ++sample) {
      const engine::Sample& reply = replies[thoughts.size()];
      const std::optional<Tokens> closed = reader.thought_in(reply.tokens, question.opening);
      if (!closed) {
        thoughts.push_back({reply.tokens, reply.finish, question.answers.size()});
        continue;
      }
      const auto [place, is_new] = scored.try_emplace(*closed, to_score.size());
      if (is_new) to_score.push_back(task_after_thought(work.tasks[task], question, *closed));
      thoughts.push_back({*closed, engine::Finish::stop, question.answers.size(), place->second});
    }
  }

  std::vector<engine::Scores> scores;
  if (!to_score.empty()) scores = model.engine.score(to_score, tools.budget);
  store::Columns outcomes;
  for (const Thought& thought : thoughts)
    add_rows(thought, store::storable(reader.text_of(thought.tokens)), scores, outcomes);
  return outcomes;
}

}  // namespace patchsweep::jobs
