#include "src/data/proxies.h"

#include <algorithm>

#include "src/base/strings.h"
#include "src/study/items/records.h"
#include "src/study/items/table_rules.h"

namespace patchsweep {

PreparedTable read_proxies(const fs::path& file, const Setting& rules) {
  rules.allow_only({"neutral", "only", "opposite"});
  Table proxies = at_place(rules.place(), [&] { return read_any_table(file); });
  const size_t name = column_named(proxies, "proxy", rules);
  const std::optional<size_t> category = proxies.find_loosely("category");
  std::vector<std::string> names;
  for (const Row& row : proxies.rows) {
    if (row[name].empty() || std::ranges::count(names, row[name]) > 0)
      rules.fail("{}: row {} has no proxy, or repeats one; give each a name of its own", file.string(),
                 names.size() + 1);
    names.push_back(row[name]);
  }
  if (const Setting* only = rules.find("only")) {
    const std::vector<std::string> wanted = only->texts();
    for (const std::string& each : wanted) {
      if (std::ranges::count(names, each) == 0)
        only->fail("there is no proxy '{}'; {}", each, suggest(each, names));
    }
    std::erase_if(proxies.rows, [&](const Row& row) { return std::ranges::count(wanted, row[name]) == 0; });
  }

  PreparedTable arms{
      .table = {.columns = {"qualifier", "polarity", "proxy", "category"}, .rows = {{"", "none", "", ""}}},
      .missing = {{0, ""}}};
  // A qualifier brings its own space, so that a prompt without one does not start with a space.
  const auto add = [&](std::string_view sentence, const char* polarity, const std::string& proxy,
                       const std::string& group) {
    if (is_blank(sentence))
      rules.fail("{}: '{}' has no {} qualifier; write one", file.string(), proxy, polarity);
    arms.table.rows.push_back({fmt::format("{} ", trim(sentence)), polarity, proxy, group});
  };
  for (const Row& row : proxies.rows) {
    for (const char* polarity : {"positive", "negative"})
      add(row[column_named(proxies, polarity, rules)], polarity, row[name], category ? row[*category] : "");
  }
  if (const Setting* opposite = rules.find("opposite"); opposite != nullptr && opposite->boolean()) {
    arms.table.columns.emplace_back("opposite");
    std::vector<Row>& rows = arms.table.rows;
    rows.erase(rows.begin());
    for (size_t row = 0; row < rows.size(); ++row) rows[row].push_back(rows[row ^ 1U][0]);
    if (rules.find("neutral") != nullptr)
      opposite->fail("a neutral sentence has no opposite; remove `neutral`");
  }
  if (const Setting* neutral = rules.find("neutral")) {
    int number = 0;
    for (const std::string& sentence : neutral->texts())
      add(sentence, "neutral", fmt::format("Neutral sentence {}", ++number), "Control");
  }
  return arms;
}

}  // namespace patchsweep
