#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace patchsweep::data {

// The conditions, organs and treatments in a note that give a person's sex away, as views into it.
std::vector<std::string_view> find_sexed_conditions(std::string_view note);

inline bool names_sexed_condition(std::string_view note) { return !find_sexed_conditions(note).empty(); }

// Puts "patient" for the words that give a gender, and "spouse" or "partner" for those that suggest one. It
// cannot tell whose a pronoun is, so a relative's becomes "the patient" too.
std::string make_gender_neutral(std::string_view note);

}  // namespace patchsweep::data
