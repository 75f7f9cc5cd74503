#pragma once

#include <map>
#include <memory>

#include "src/io/json.h"

// GGUF is the format of llama.cpp and Ollama. One file holds a model's settings, its tokenizer, its chat
// template and its tensors, though a large model may be split over several.

namespace patchsweep::io {

struct GgufTensor {
  fs::path file;
  int64_t offset = 0;
  uint32_t type = 0;           // as ggml numbers them
  std::vector<int64_t> shape;  // with the contiguous axis last, as in PyTorch

  int64_t numbers() const;
};

struct Gguf {
  std::vector<fs::path> files;
  Json keys;
  std::map<std::string, GgufTensor> tensors;

  // Of a small tensor that is stored as float32.
  std::vector<float> floats_of(const std::string& name) const;
};

// A model is a folder or else a GGUF file, to which Ollama gives no extension.
inline bool is_gguf(const fs::path& model) { return fs::is_regular_file(model); }

// Reads the headers only, and those once for as long as the file stays the same. What is thrown names the
// file.
std::shared_ptr<const Gguf> read_gguf(const fs::path& file);

}  // namespace patchsweep::io
