#include "src/base/span.h"

#include <algorithm>

namespace patchsweep {

void SpanSet::add(Span span) {
  auto other = ends_.upper_bound(span.begin);
  if (other != ends_.begin() && std::prev(other)->second >= span.begin) --other;
  while (other != ends_.end() && other->first <= span.end) {
    span = {std::min(span.begin, other->first), std::max(span.end, other->second)};
    other = ends_.erase(other);
  }
  ends_[span.begin] = span.end;
}

std::optional<Span> SpanSet::first_gap(Span within) const {
  const auto after = ends_.upper_bound(within.begin);
  if (after != ends_.begin()) within.begin = std::max(within.begin, std::prev(after)->second);
  if (after != ends_.end()) within.end = std::min(within.end, after->first);
  if (within.begin >= within.end) return std::nullopt;
  return within;
}

}  // namespace patchsweep
