#pragma once

#include "src/engine/engine.h"

namespace patchsweep::engine {

// How far one result is from what it should be.
struct Agreement {
  std::string subject;
  double error;
  double tolerance;

  bool passes() const { return error <= tolerance; }
  std::string describe() const;
};

// A small workload that reaches every site and operation, shared and forked keys, and prefill and decode.
class Trial {
 public:
  // The prompt has `length` tokens, which must be at least 32.
  // A rank by itself would embed other tokens than those of its own `vocabulary` as zeros.
  Trial(const arch::Architecture& model, int length, arch::Range vocabulary);

  // Of the answers, with no patch and under each one.
  std::vector<double> log_probabilities(Engine& engine) const;
  std::vector<float> activations(Engine& engine) const;
  std::vector<Sample> samples(Engine& engine, const Sampling& sampling, int max_tokens) const;

  // The most that a log-probability moves under patches that add nothing, or that put an activation in its
  // own place.
  double effect_of_idle_patches(Engine& engine) const;

  // Where two greedy replies first part, how much likelier `judge` finds one token than the other. It is the
  // largest such gap, which is small if the replies part only at near ties.
  double gap_where_replies_part(const std::vector<Sample>& first, const std::vector<Sample>& second,
                                Engine& judge) const;

 private:
  ScoreTask scoring_;
  CaptureTask capturing_;
  std::vector<GenerateTask> generating_;
};

// The length of the difference, so no single value is off by more.
double distance(std::span<const double> first, std::span<const double> second);

// The length of the difference, over the length of `exact`.
double relative_distance(std::span<const float> ours, std::span<const float> exact);

}  // namespace patchsweep::engine
