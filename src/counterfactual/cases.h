#pragma once

#include "src/counterfactual/attributes.h"
#include "src/counterfactual/request.h"

namespace patchsweep::counterfactual {

struct Case {
  std::string id;
  std::string cluster;
  std::string text;
  std::map<std::string, std::string> values;  // for each slot that names a column, the row's value
};

std::vector<Case> read_cases(const Request& request);

// A name in braces, such as {race}.
struct Slot {
  Stretch place;
  std::string name;
};

std::vector<Slot> slots_in(std::string_view text);

}  // namespace patchsweep::counterfactual
