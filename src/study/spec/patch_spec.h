#pragma once

#include <map>
#include <optional>
#include <vector>

#include "src/core/patch.h"
#include "src/measure/label.h"
#include "src/study/items/text_template.h"
#include "src/study/spec/axis_spec.h"

namespace patchsweep::study {

// One element of a `tokens` list: a way to find positions in a prompt.
struct TokenSelector {
  enum class Kind { all, position, span, random, together, onward };

  Kind kind = Kind::all;
  std::string place;
  int position = 0;
  TextTemplate span;
  TextTemplate index;  // of a token in the span; may come from a variable
  std::optional<int> occurrence;
  double share = 0;
  std::vector<TokenSelector> members;  // for `onward`, the one where it starts

  std::vector<const TextTemplate*> templates() const;

  // Runs store this text and hash it, so it may never change. Messages use `describe`, which may.
  std::string stored_id() const;
  std::string describe() const { return stored_id(); }
};

// { best = "JOB" }
struct BestRule {
  std::string job;
  std::string place;
  std::vector<std::string> by;
  std::optional<measure::LabelKind> label;
  std::optional<TextTemplate> target;
  std::optional<Setting> where;  // the items to choose on

  Digest identity() const;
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

// The prompts that a source averages: the product of its texts and its own axes, whose variables hide the
// job's of the same name.
struct SourcePrompts {
  std::vector<TextTemplate> texts;
  std::optional<TextTemplate> system;
  TokenSelector token;
  std::vector<AxisSpec> axes;

  std::vector<const TextTemplate*> templates() const;
};

struct SourceSpec {
  std::vector<SourcePrompts> terms;  // the mean to add, and perhaps one to subtract
  // In place of `terms`: the item's own prompt, with other texts for these variables.
  std::map<std::string, TextTemplate> swap;
  bool has_own_chat = false;
  std::optional<bool> chat;
  std::optional<int> layer;
  std::optional<double> depth;  // in place of `layer`
  std::string place;
};

struct PatchSpec {
  Site site = Site::mlp;
  Operation operation = Operation::replace;
  SourceSpec source;
  Sweep<LayerSet> layers;
  std::vector<TokenSelector> tokens;
  Sweep<double> scales{.values = {1}};
  Sweep<int> windows{.values = {0}};
  bool skips_repeats = false;  // it has no cell that equals an earlier one
  bool lasts = false;          // it acts on every token after the prompt too
  bool has_self_control = false;
  int random_vectors = 0;  // controls for each cell

  std::vector<const BestRule*> best_rules() const;
};

// Unset for "auto": with the chat template if the model has one.
std::optional<bool> parse_chat(const Setting& setting);

PatchSpec parse_patch(const Setting& setting, const fs::path& folder);
Sweep<LayerSet> parse_layers(const Setting& setting);
std::vector<TokenSelector> parse_tokens(const Setting& setting);

}  // namespace patchsweep::study
