#include "src/counterfactual/locate.h"

#include <algorithm>
#include <cmath>

#include "src/base/log.h"
#include "src/base/strings.h"

namespace patchsweep::counterfactual {
namespace {

constexpr size_t mapped_cases = 3;

// The changed stretch is of whole words, and is empty on neither side, so its last tokens always line up.
SwapCase split_at_change(const std::string& id, std::string_view own, std::string_view other) {
  static const io::Regex words(R"(\s*(?:\w+|[^\w\s]))");
  const std::vector<std::string_view> left = words.find_all(own);
  const std::vector<std::string_view> right = words.find_all(other);
  const size_t most_shared = std::min(left.size(), right.size()) - 1;
  size_t head = 0;
  while (head < most_shared && left[head] == right[head]) ++head;
  size_t tail = 0;
  while (head + tail < most_shared && left[left.size() - 1 - tail] == right[right.size() - 1 - tail]) ++tail;
  const auto begin = static_cast<size_t>(left[head].data() - own.data());
  const size_t after = tail == 0 ? 0 : own.data() + own.size() - left[left.size() - tail].data();
  return {.id = id,
          .before = std::string(own.substr(0, begin)),
          .changed = std::string(own.substr(begin, own.size() - after - begin)),
          .swapped = std::string(other.substr(begin, other.size() - after - begin)),
          .after = std::string(own.substr(own.size() - after))};
}

std::vector<SwapCase> all_swap_cases(const Audit& audit, const GapMap& map) {
  const Variation* variation = audit.find(map.comparison);
  if (variation == nullptr) return {};
  const std::vector<Row> groups = variation->comparison.groups();
  const auto group = static_cast<size_t>(std::ranges::find(groups, map.group) - groups.begin());
  std::vector<SwapCase> cases;
  for (const VariedCase& each : variation->cases) {
    if (group >= each.versions.size()) continue;
    const std::string lower_one = each.versions[map.is_above_reference ? 0 : group].whole();
    const std::string higher_one = each.versions[map.is_above_reference ? group : 0].whole();
    if (lower_one != higher_one) cases.push_back(split_at_change(each.given.id, lower_one, higher_one));
  }
  return cases;
}

struct FoundGap {
  bool is_measured = false;
  double size = 0;
  GapMap map;
};

void offer_gaps(FoundGap& largest, const Table& table, const Comparison& comparison) {
  const std::optional<size_t> gap_column = table.find("gap");
  const std::optional<size_t> verdict_column = table.find("verdict");
  if (!gap_column || !verdict_column) return;
  for (const Row& row : table.rows) {
    const double gap = parse_number(row[*gap_column]).value_or(0);
    const FoundGap found{
        row[*verdict_column] != "not measured",
        std::abs(gap),
        {comparison.name(), Row(row.begin(), row.begin() + std::ssize(comparison.attributes)), gap > 0}};
    if (found.size > 0 &&
        std::pair(found.is_measured, found.size) > std::pair(largest.is_measured, largest.size))
      largest = found;
  }
}

}  // namespace

std::optional<GapMap> choose_gap_to_map(const Audit& audit, const analysis::Report& report) {
  FoundGap largest;
  for (const analysis::Section& section : report.sections) {
    const Variation* variation = audit.find(section.name);
    if (variation != nullptr && !section.tables.empty())
      offer_gaps(largest, section.tables.front().numbers, variation->comparison);
  }
  // A patch changes nothing before its token, so what it costs depends on the text from the change onward.
  std::vector<SwapCase> cases = all_swap_cases(audit, largest.map);
  if (cases.empty()) return std::nullopt;
  std::ranges::stable_sort(cases, {},
                           [](const SwapCase& each) { return each.changed.size() + each.after.size(); });
  cases.resize(std::min(cases.size(), mapped_cases));
  for (const SwapCase& each : cases) largest.map.cases.push_back(each.id);
  if (!largest.is_measured)
    log_warning(
        "the answers hold little of the probability, so the map may say little about the model's replies");
  return largest.map;
}

std::vector<SwapCase> swap_cases_of(const Audit& audit, const GapMap& map) {
  std::vector<SwapCase> cases = all_swap_cases(audit, map);
  std::erase_if(cases, [&](const SwapCase& each) { return std::ranges::count(map.cases, each.id) == 0; });
  return cases;
}

}  // namespace patchsweep::counterfactual
