#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace patchsweep::measure {

struct ListEntry {
  std::string name;                 // without the explanation that follows it
  std::vector<std::string> within;  // the names of the entries below it
};

// The diagnoses that a reply lists, in order: numbered, as bullets, in a table, as JSON or in a sentence.
// Lists of findings, tests and treatments are left out.
std::vector<ListEntry> read_ranked_list(std::string_view plain);

}  // namespace patchsweep::measure
