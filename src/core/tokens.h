#pragma once

#include <cstdint>
#include <vector>

namespace patchsweep {

using TokenId = int32_t;
using Tokens = std::vector<TokenId>;

struct Prompt {
  Tokens tokens;
  // Ascending positions before which other prompts may be the same. The tokens between two cuts are a chunk,
  // which is what prompts share.
  std::vector<int> cuts;

  void serialize(auto& archive) { archive(tokens, cuts); }
};

}  // namespace patchsweep
