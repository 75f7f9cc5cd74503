#include "src/study/spec/token_selector.h"

#include <algorithm>

namespace patchsweep::study {

TokenSelector parse_selector(const Setting& setting) {
  using Kind = TokenSelector::Kind;
  TokenSelector selector{
      .kind = Kind::span, .place = setting.place(), .index = TextTemplate::parse("-1", setting.place())};
  if (setting.is<Setting::List>()) {
    selector.kind = Kind::together;
    for (const Setting& member : setting.elements()) selector.members.push_back(parse_selector(member));
  } else if (setting.is<std::string>()) {
    selector.span = TextTemplate::parse(setting);
  } else if (!setting.is<Setting::Table>()) {
    selector.kind = Kind::position;
    selector.position = static_cast<int>(setting.integer(-farthest, farthest));
  } else if (const Setting* share = setting.find("random")) {
    setting.allow_only({"random"});
    selector.kind = Kind::random;
    selector.share = share->number(0, 1);
    if (selector.share == 0) share->fail("a share of 0 would patch nothing; raise it");
  } else if (const Setting* start = setting.find("from")) {
    setting.allow_only({"from"});
    selector.kind = Kind::onward;
    selector.members = {parse_selector(*start)};
  } else {
    setting.allow_only({"text", "index", "occurrence", "random", "from"});
    selector.span = TextTemplate::parse(setting.require("text", "\"{condition}\""));
    if (const Setting* index = setting.find("index"))
      selector.index = TextTemplate::parse(index->as_text(), index->place());
    if (const Setting* which = setting.find("occurrence"))
      selector.occurrence = static_cast<int>(which->integer(-farthest, farthest));
  }
  return selector;
}

std::vector<TokenSelector> parse_tokens(const Setting& setting) {
  if (says_all(setting)) return {{.place = setting.place()}};
  std::vector<TokenSelector> selectors;
  for (const Setting& element : setting.elements()) selectors.push_back(parse_selector(element));
  return selectors;
}

std::vector<const TextTemplate*> TokenSelector::templates() const {
  std::vector<const TextTemplate*> all{&span, &index};
  for (const TokenSelector& member : members) std::ranges::copy(member.templates(), std::back_inserter(all));
  return all;
}

std::string TokenSelector::stored_id() const {
  switch (kind) {
    case Kind::all: return "any token";
    case Kind::last: return "the last token";
    case Kind::position: return fmt::format("position {}", position);
    case Kind::random: return fmt::format("a random {} of the message", share);
    case Kind::span:
      return fmt::format("\"{}\"{}{}", span.source,
                         occurrence ? fmt::format(" (occurrence {})", *occurrence) : "",
                         index.source == "-1" ? "" : fmt::format(" (token {})", index.source));
    case Kind::onward: return fmt::format("all from {} on", members[0].stored_id());
    case Kind::together: break;
  }
  std::string joined;
  for (const TokenSelector& member : members) joined += (joined.empty() ? "[" : ", ") + member.stored_id();
  return joined + "]";
}

}  // namespace patchsweep::study
