#include "src/io/tables/rewrites.h"

#include <fmt/ranges.h>

#include "src/base/strings.h"

namespace patchsweep::io {

void Rewrites::apply(size_t column, std::string_view reason, std::string& cell, std::string value) {
  if (cell == value) return;
  cell = std::move(value);
  add(column, reason);
}

void Rewrites::add(size_t column, std::string_view reason, int64_t count) {
  auto& counts = counts_[column];
  auto found = counts.find(reason);
  if (found == counts.end()) found = counts.emplace(reason, 0).first;
  found->second += count;
}

void Rewrites::inherit(const Rewrites& other, size_t from, size_t to) {
  if (!other.counts_.contains(from)) return;
  for (const auto& [reason, count] : other.counts_.at(from)) add(to, reason, count);
}

std::optional<std::string> Rewrites::describe(size_t column, std::string_view name) const {
  if (!counts_.contains(column)) return std::nullopt;
  std::vector<std::string> parts;
  for (const auto& [reason, count] : counts_.at(column))
    parts.push_back(fmt::format("{} {}", format_count(count), reason));
  return fmt::format("rewritten in {}: {}", name, fmt::join(parts, ", "));
}

}  // namespace patchsweep::io
