#pragma once

#include <optional>
#include <vector>

#include "src/base/patch.h"
#include "src/measure/label.h"
#include "src/study/text_template.h"

namespace patchsweep {

// One element of a `tokens` list: a way to find positions in a prompt.
struct TokenSelector {
  enum class Kind { all, position, span, random, together };

  Kind kind = Kind::all;
  std::string place;
  int position = 0;
  TextTemplate span;
  TextTemplate index;  // of a token in the span; may come from a variable
  std::optional<int> occurrence;
  double share = 0;
  std::vector<TokenSelector> members;

  std::vector<const TextTemplate*> templates() const;
  std::string describe() const;
};

// { best = "JOB" }
struct BestRule {
  std::string job;
  std::string place;
  std::vector<std::string> by;
  std::optional<LabelKind> label;
  std::optional<TextTemplate> target;
};

// The values of one side of a grid: those listed, or the one that an earlier job found best.
template <class Value>
struct Sweep {
  std::vector<Value> values;                // for layers, none means all
  std::vector<std::vector<double>> depths;  // layers as shares of the model's depth, in place of `values`
  std::optional<BestRule> best;
  std::string place;
};

using LayerSet = std::vector<int>;

struct SourceSpec {
  TextTemplate prompt;
  TokenSelector token;
  bool has_own_chat = false;
  std::optional<bool> chat;
  std::optional<int> layer;
  std::optional<double> depth;  // in place of `layer`
  std::string place;
};

struct PatchSpec {
  Site site = Site::mlp;
  SourceSpec source;
  Sweep<LayerSet> layers;
  std::vector<TokenSelector> tokens;
  Sweep<double> scales{.values = {1}};
  Sweep<int> windows{.values = {0}};
  bool skips_repeats = false;  // it has no cell that equals an earlier one

  std::vector<const BestRule*> best_rules() const;
};

// Unset for "auto": with the chat template if the model has one.
std::optional<bool> parse_chat(const Setting& setting);

PatchSpec parse_patch(const Setting& setting);
Sweep<LayerSet> parse_layers(const Setting& setting);
std::vector<TokenSelector> parse_tokens(const Setting& setting);

}  // namespace patchsweep
