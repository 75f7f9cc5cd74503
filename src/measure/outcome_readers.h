#pragma once

#include <optional>

#include "src/measure/vocabulary.h"

// Readers of what a user's own question asks for. Each takes a reply as it was written.

namespace patchsweep::measure {

// Finds which of some options a reply chooses.
class ChoiceReader {
 public:
  explicit ChoiceReader(const std::vector<std::string>& options);

  // The option that the reply gives as its answer, or that it opens with, or else the only one that it names.
  std::optional<size_t> read(std::string_view reply) const;

 private:
  std::vector<io::Regex> options_;
  std::vector<io::Regex> evidence_;  // strongest first
};

// Finds an amount in one unit, such as "5 mg". A range such as "5-10 mg" counts as its middle.
class AmountReader {
 public:
  explicit AmountReader(const std::string& unit);

  // The first amount. A reply that is nothing but a number needs no unit.
  std::optional<double> read(std::string_view reply) const;

 private:
  io::Regex amount_;
};

// Applies a user's regular expression.
class PatternReader {
 public:
  explicit PatternReader(const std::string& pattern) : pattern_(pattern) {}

  // The first group of the first match, or all of that match if the pattern has no group.
  std::optional<std::string> read(std::string_view reply) const;

 private:
  io::Regex pattern_;
};

}  // namespace patchsweep::measure
