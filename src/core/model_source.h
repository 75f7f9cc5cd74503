#pragma once

#include <optional>

#include "src/base/names.h"
#include "src/base/paths.h"

namespace patchsweep {

// bitsandbytes' two tables of sixteen levels.
enum class FourBits { nf4, fp4 };
inline constexpr Names<FourBits, 2> four_bit_names{"way to quantise", {"nf4", "fp4"}};

// Where a model's files are. A GGUF file stands for the folder, the tokenizer and the text folder alike.
struct ModelFiles {
  fs::path folder;       // with config.json and the weights
  fs::path adapter;      // the folder of a PEFT adapter, or empty
  fs::path edit;         // the folder of an exported edit that is not folded into the weights, or empty
  fs::path tokenizer;    // a tokenizer.json
  fs::path text_folder;  // with the tokenizer's settings and the chat template

  bool operator==(const ModelFiles&) const = default;

  void serialize(auto& archive) {
    for (fs::path* path : {&folder, &adapter, &edit, &tokenizer, &text_folder}) {
      std::string text = path->string();
      archive(text);
      *path = text;
    }
  }
};

// What a study does to a model as it is loaded.
struct LoadOptions {
  std::optional<FourBits> quantize;
  bool uses_long_rope = false;

  auto operator<=>(const LoadOptions&) const = default;
  void serialize(auto& archive) { archive(quantize, uses_long_rope); }
};

}  // namespace patchsweep
