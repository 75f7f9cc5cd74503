#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>

namespace patchsweep {

// Where a row stands among a job's results. Items differ in their number of rows, so there is no flat index.
// The place after an item's last row is always written as {item + 1, 0}.
struct RowAddress {
  int64_t item = 0;
  int64_t row = 0;

  auto operator<=>(const RowAddress&) const = default;
};

// The rows from `begin` up to, but not including, `end`.
struct Span {
  RowAddress begin;
  RowAddress end;

  bool contains(const RowAddress& address) const { return begin <= address && address < end; }
  auto operator<=>(const Span&) const = default;
};

// A set of rows. Touching spans are joined, so its size follows the gaps and not the work done.
class SpanSet {
 public:
  void add(Span span);

  // The first rows of `within` that the set lacks.
  std::optional<Span> first_gap(Span within) const;

  size_t span_count() const { return ends_.size(); }

 private:
  std::map<RowAddress, RowAddress> ends_;  // by beginning
};

}  // namespace patchsweep
