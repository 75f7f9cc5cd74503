#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "src/base/hash.h"
#include "src/core/patch.h"
#include "src/core/sampling.h"

namespace patchsweep::engine {

// Score one prompt's answers under each of several patches.
struct ScoreTask {
  Prompt prompt;
  std::vector<Tokens> answers;
  std::vector<Patch> patches;

  void serialize(auto& archive) { archive(prompt, answers, patches); }
};

inline Error not_a_number() {
  return Error("the model's output is not a number; if a patch's scale is huge, lower it");
}

// A log-probability for each answer.
struct Scores {
  std::vector<double> clean;
  std::vector<std::vector<double>> patched;
};

struct GenerateTask {
  Prompt prompt;
  std::optional<Patch> patch;
  Digest stream;
  int64_t first_sample = 0;
  int64_t samples = 1;

  void serialize(auto& archive) { archive(prompt, patch, stream, first_sample, samples); }
};

struct GenerateOptions {
  Sampling sampling;
  int max_tokens = 1;
  Tokens end_tokens;
  // May be empty. Asked after each token.
  std::function<bool(const Tokens& reply)> stops;
};

enum class Finish { eos, length, stop };
inline constexpr Names<Finish, 3> finish_names{"way to finish", {"eos", "length", "stop"}};

struct Sample {
  Tokens tokens;  // without an end token
  Finish finish = Finish::length;
};

struct CaptureTask {
  Prompt prompt;
  std::optional<Patch> patch;
  std::vector<CapturePoint> points;

  void serialize(auto& archive) { archive(prompt, patch, points); }
};

// The logit lens reads the stream at each point as if no layer came after it.
struct LensTask {
  CaptureTask states;
  Tokens answers;
  int top = 0;

  void serialize(auto& archive) { archive(states, answers, top); }
};

// A text, all of whose tokens but the first are predicted, with a patch or without.
struct DivergenceTask {
  Prompt text;
  std::optional<Patch> patch;

  void serialize(auto& archive) { archive(text, patch); }
};

// Both are sums over the text's predicted tokens.
struct Divergence {
  double log_likelihood = 0;
  double divergence = 0;  // from the unpatched model's predictions
};

}  // namespace patchsweep::engine
