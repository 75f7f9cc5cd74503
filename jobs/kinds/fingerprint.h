#pragma once

#include <array>
#include <map>
#include <string_view>

#include "src/base/hash.h"

namespace patchsweep::jobs {

// One of the things that decide a job's results. A run stores a hash of each, to tell what has changed.
struct FingerprintPart {
  std::string_view id;       // the key in the manifest
  std::string_view wording;  // what a message calls it
  bool can_grow = false;     // a change may add rows and leave the saved ones valid

  bool operator<(const FingerprintPart& other) const { return id < other.id; }
};

using Fingerprint = std::map<FingerprintPart, Digest>;

namespace fingerprint_part {

inline constexpr FingerprintPart answers{"answers", "answers"};
inline constexpr FingerprintPart captured{"captured", "captured sites, layers or tokens", true};
inline constexpr FingerprintPart chat_template{"chat", "chat template"};
inline constexpr FingerprintPart fitted{"concept", "concept, cluster or tokens"};
inline constexpr FingerprintPart kind{"kind", "kind"};
inline constexpr FingerprintPart limit{"limit", "limit", true};
inline constexpr FingerprintPart methods{"methods", "methods", true};
inline constexpr FingerprintPart model{"model", "model or dtype"};
inline constexpr FingerprintPart only{"only", "`only`", true};
inline constexpr FingerprintPart patch{"patch", "patch", true};
inline constexpr FingerprintPart prompts{"prompts", "prompts", true};
inline constexpr FingerprintPart rules{"rules", "rules"};
inline constexpr FingerprintPart samples{"samples", "samples", true};
inline constexpr FingerprintPart sampling{"sampling", "sampling"};
inline constexpr FingerprintPart seed{"seed", "seed"};
inline constexpr FingerprintPart texts{"texts", "texts or model"};
inline constexpr FingerprintPart thoughts{"thoughts", "`thoughts` or their sampling"};
inline constexpr FingerprintPart training{"training", "settings for training"};
inline constexpr FingerprintPart variables{"variables", "variables or tables", true};

// A job has these only if it uses their keys, so gaining or losing one is a change too.
inline constexpr std::array optional{only, thoughts};

}  // namespace fingerprint_part
}  // namespace patchsweep::jobs
