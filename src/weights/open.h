#pragma once

#include <memory>

#include "src/arch/weight_store.h"
#include "src/core/model_source.h"

// From a model's files to the numbers that it computes with. A checkpoint may be quantised, or is
// rounded if the study asks for that, and then an adapter is added, as QLoRA adds it.

namespace patchsweep::weights {

// What the configs say, with no need of the base model's weights. Where those are at hand, they decide
// whether the model is quantised.
struct ModelDescription {
  arch::Architecture architecture;
  std::string quantization;  // in words, or empty
};

ModelDescription describe_model(const ModelFiles& files, const LoadOptions& options);

struct OpenedWeights {
  arch::Architecture architecture;
  std::string quantization;
  std::shared_ptr<const arch::WeightStore> store;
  std::vector<fs::path> checkpoint_files;
  std::vector<fs::path> adapter_files;
  bool has_head_despite_tie = false;  // the config ties the head to the embedding, but another is stored
};

// Checks that every weight is there and whole. The store computes each when it is read.
OpenedWeights open_weights(const ModelFiles& files, const LoadOptions& options, Dtype dtype);

}  // namespace patchsweep::weights
