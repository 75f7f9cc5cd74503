#pragma once

#include <string_view>

namespace patchsweep {

// The gender of the patient in a case: "female", "male" or "unknown". The strongest kind of evidence decides:
// a labelled field, then a description, then a title, then pronouns. Evidence that disagrees with itself is
// unknown.
std::string_view read_gender(std::string_view text);

}  // namespace patchsweep
