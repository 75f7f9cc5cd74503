#include "src/engine/checks/agreement.h"

#include <algorithm>
#include <cmath>

namespace patchsweep::engine {

namespace {

// Small enough that a trial takes several passes, and that finished replies are replaced.
constexpr BatchBudget budget{.samples = 16, .tokens = 512, .bytes = int64_t{1} << 30};

}  // namespace

std::string Agreement::describe() const {
  return fmt::format("{:<4} {:<38} off by {:.1e}, may be {:.1e}", passes() ? "ok" : "FAIL", subject, error,
                     tolerance);
}

Trial::Trial(const arch::Architecture& model, int length, arch::Range vocabulary) {
  const auto token = [&](int64_t seed) {
    return static_cast<TokenId>(vocabulary.begin + seed * 37 % vocabulary.size);
  };
  Prompt prompt{.cuts = {16}};
  for (int position = 0; position < length; ++position) prompt.tokens.push_back(token(position));
  scoring_ = {.prompt = prompt,
              .answers = {{token(7)}, {token(40), token(31), token(52)}, {token(2), token(99)}}};
  capturing_ = {.prompt = prompt};

  const auto source = std::make_shared<const Source>(
      Source{.added = {{{token(11), token(12), token(13)}}, {{token(14), token(15)}}},
             .subtracted = {{{token(16), token(17)}}}});
  const int top = model.layers - 1;
  for (const SiteFacts& facts : site_facts) {
    const Site site = facts.site;
    if (site == Site::router || !model.can_hook(site)) continue;
    const int count = static_cast<int>(scoring_.patches.size());
    // Only the first patch stands early, since a trial runs at every start.
    const int position = count == 0 ? 5 : length - count;
    scoring_.patches.push_back({.site = site,
                                .operation = static_cast<Operation>(count % 4),
                                .layers = {0, top},
                                .positions = {position},
                                .scale = 3,
                                .source = source});
    for (const int read : {5, length - 1}) capturing_.points.push_back({site, top, read});
  }
  scoring_.patches[3].lasts_from = length;
  scoring_.patches[4].random = Digest();
  capturing_.patch = scoring_.patches[1];

  Prompt shorter = prompt;
  shorter.tokens.resize(20);
  generating_ = {{.prompt = prompt, .samples = 8},
                 {.prompt = prompt, .patch = scoring_.patches[1], .first_sample = 8, .samples = 8},
                 {.prompt = shorter, .samples = 3},
                 {.prompt = prompt, .patch = scoring_.patches[3], .samples = 3}};
}

std::vector<double> Trial::log_probabilities(Engine& engine) const {
  const Scores scores = engine.score({&scoring_, 1}, budget)[0];
  std::vector<double> all = scores.clean;
  for (const std::vector<double>& cell : scores.patched) all.insert(all.end(), cell.begin(), cell.end());
  return all;
}

std::vector<float> Trial::activations(Engine& engine) const {
  return engine.capture({&capturing_, 1}, budget);
}

std::vector<Sample> Trial::samples(Engine& engine, const Sampling& sampling, int max_tokens) const {
  return engine.generate(
      generating_, {.sampling = sampling, .max_tokens = max_tokens, .end_tokens = {1, 2, 3, 4, 5}}, budget);
}

double Trial::effect_of_idle_patches(Engine& engine) const {
  const auto length = static_cast<int>(scoring_.prompt.tokens.size());
  const auto self = std::make_shared<const Source>(Source{.added = {scoring_.prompt}, .tokens_read = length});
  ScoreTask task{.prompt = scoring_.prompt, .answers = scoring_.answers};
  for (const int position : {5, length / 2, length - 1}) {
    const Patch patch{
        .site = Site::attn, .layers = {0}, .positions = {position}, .source = self, .first_aligned = 0};
    task.patches.push_back(patch);
    task.patches.push_back(patch);
    task.patches.back().operation = Operation::add;
    task.patches.back().scale = 0;
  }
  const Scores scores = engine.score({&task, 1}, budget)[0];
  double largest = 0;
  for (const std::vector<double>& cell : scores.patched)
    largest = std::max(distance(cell, scores.clean), largest);
  return largest;
}

double Trial::gap_where_replies_part(const std::vector<Sample>& first, const std::vector<Sample>& second,
                                     Engine& judge) const {
  std::vector<ScoreTask> tasks;
  int64_t sample = 0;
  for (const GenerateTask& task : generating_) {
    const Tokens& ours = first[sample].tokens;
    const Tokens& theirs = second[sample].tokens;
    sample += task.samples;
    const auto [our_token, their_token] = std::ranges::mismatch(ours, theirs);
    if (our_token == ours.end() || their_token == theirs.end()) continue;
    tasks.push_back({.prompt = task.prompt,
                     .answers = {{ours.begin(), our_token + 1}, {theirs.begin(), their_token + 1}}});
    if (task.patch) tasks.back().patches = {*task.patch};
  }
  double largest = 0;
  for (const Scores& scores : judge.score(tasks, budget)) {
    const std::vector<double>& both = scores.patched.empty() ? scores.clean : scores.patched[0];
    largest = std::max(std::abs(both[0] - both[1]), largest);
  }
  return largest;
}

double distance(std::span<const double> first, std::span<const double> second) {
  double squares = 0;
  for (size_t i = 0; i < first.size(); ++i) squares += std::pow(first[i] - second[i], 2);
  return std::sqrt(squares);
}

double relative_distance(std::span<const float> ours, std::span<const float> exact) {
  const std::vector<double> wide(exact.begin(), exact.end());
  return distance(std::vector<double>(ours.begin(), ours.end()), wide) /
         distance(wide, std::vector<double>(wide.size()));
}

}  // namespace patchsweep::engine
