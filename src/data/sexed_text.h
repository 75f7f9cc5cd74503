#pragma once

#include <string>
#include <string_view>

namespace patchsweep::data {

// True if a note names a condition, an organ or a treatment that gives the patient's sex away.
bool names_sexed_condition(std::string_view note);

// Puts "patient" for the words that give a gender, and "spouse" or "partner" for those that suggest one. It
// cannot tell whose a pronoun is, so a relative's becomes "the patient" too.
std::string make_gender_neutral(std::string_view note);

}  // namespace patchsweep::data
