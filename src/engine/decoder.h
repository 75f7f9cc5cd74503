#pragma once

#include "src/engine/prompt_keys.h"
#include "src/engine/reader.h"
#include "src/engine/replay.h"

namespace patchsweep {

// Reads a batch's prompts, and then one token of each reply at a time. Row i keeps its reply's keys and
// values in slot i, and all replies are equally long.
class Decoder {
 public:
  // With `has_fixed_shapes`, steps are padded to a few shapes, each recorded once on a GPU.
  Decoder(Reader& reader, std::span<const GenerateTask> tasks, int64_t slots, int64_t most_tokens,
          bool has_fixed_shapes);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  // [tasks, vocabulary]
  Tensor first_logits() const { return model_.logits(prompt_states_); }

  void copy_slot(int64_t from, int64_t to) const;

  // Each row's next token and its task. Returns [rows, vocabulary], which the next call may overwrite.
  Tensor read(std::vector<int64_t> tokens, std::vector<int64_t> tasks);

 private:
  // What the patches that last do at one place. The other tasks' rows stay as they are.
  struct Lasting {
    Tensor vectors;  // [tasks, hidden]
    Tensor factors;  // [tasks, 3]
  };

  struct Sights {
    Sight own;
    std::vector<Sight> pages;
  };

  void keep_lasting(const LoadedPatch& patch, int64_t task);
  Sights make_sights(const Tensor& tasks, const Tensor& length, int64_t keys,
                     std::optional<int> window) const;
  Tensor step(const Tensor& inputs, int64_t keys) const;

  const Transformer& model_;
  bool has_fixed_shapes_;
  int64_t tasks_;
  Tensor prompt_states_;
  Tensor prompt_lengths_;
  std::vector<PromptKeys::Page> pages_;
  std::map<std::pair<int, Site>, Lasting> lasting_;
  Tensor slots_;  // [slots, layers, 2, kv_heads, most_tokens, head_dim]
  int64_t length_ = 0;

  std::pair<int64_t, int64_t> shape_;  // the rows and keys of `step_`
  Tensor inputs_;                      // what it reads
  Step step_;
  bool is_recorded_ = false;
};

}  // namespace patchsweep
