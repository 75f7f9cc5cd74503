#include "src/model/sequence.h"

#include <algorithm>

namespace patchsweep::model {

namespace {

template <class Value>
std::vector<Value> take_first(std::vector<Value>& values, std::ptrdiff_t count) {
  std::vector<Value> taken(values.begin(), values.begin() + count);
  values.erase(values.begin(), values.begin() + count);
  return taken;
}

template <class Hook>
std::vector<Hook> take_before(std::vector<Hook>& hooks, int end) {
  const auto later =
      std::ranges::stable_partition(hooks, [&](const Hook& hook) { return hook.position < end; });
  return take_first(hooks, later.begin() - hooks.begin());
}

}  // namespace

int Sequence::first_position() const {
  int position = own.length;
  for (const KvSpan& span : prefix) position += span.length;
  return position;
}

Sequence Sequence::take_front(int count) {
  const int end = first_position() + count;
  Sequence front{.prefix = prefix,
                 .own = own,
                 .tokens = take_first(tokens, count),
                 .edits = take_before(edits, end),
                 .captures = take_before(captures, end)};
  if (from) front.from = {from->stage, take_first(from->streams, count), take_first(from->branches, count)};
  own.length += count;
  return front;
}

}  // namespace patchsweep::model
