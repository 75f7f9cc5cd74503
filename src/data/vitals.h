#pragma once

#include <map>
#include <string>
#include <string_view>

namespace patchsweep::data {

// Turns what was typed at triage into what a prompt can hold, and counts what it had to change.
class VitalsReader {
 public:
  // `name` is age or one of MIMIC's vital signs. Empty if the value is missing or impossible.
  std::string read(const std::string& name, std::string_view cell);

  std::string read_pain(std::string_view cell);

  // Such as {"impossible dbp values left out", 1}.
  const std::map<std::string, int64_t>& counts() const { return counts_; }

 private:
  std::map<std::string, int64_t> counts_;
};

}  // namespace patchsweep::data
