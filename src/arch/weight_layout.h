#pragma once

#include <functional>
#include <string>
#include <vector>

#include "src/arch/shard.h"

namespace patchsweep::arch {

// A model's weights, as the forward pass uses them. `Tensor` is a real tensor, or a note of where to find
// one.
template <class Tensor>
struct ModelWeights {
  // Matrices are [out, in]. A member that the family lacks is empty.
  struct Affine {
    Tensor weight;
    Tensor bias;
  };

  struct Branch {
    Affine norm_before;
    Affine in;  // q, k and v, or gate and up, as one matrix
    Affine out;
    Affine norm_after;
  };

  // What a recurrent layer has beside the two matrices of `attention` and its `head_gate`.
  struct Recurrence {
    Affine rates;  // of the heads' strengths, and then of their decays
    Tensor taps;   // of the convolution, as [taps, channels]
    Tensor log_speeds;
    Tensor decay_biases;
    Tensor norm;
  };

  struct Layer {
    Branch attention;
    Affine query_norm;
    Affine key_norm;
    Tensor sinks;
    Affine head_gate;
    Recurrence recurrence;

    Branch mlp;  // with experts, each of its two matrices is a stack of theirs
    Affine router;
    Branch shared_mlp;
    Affine shared_gate;
    Affine router_norm;  // these three are there if the experts are normed apart
    Tensor expert_scales;
    Affine experts_norm;

    Branch input_branch;  // which takes the layer's own input
    Tensor stream_scale;
  };

  // What makes each layer's own input of a token.
  struct LayerInputs {
    Tensor embedding;
    Affine projection;
    Affine norm;
  };

  Tensor embedding;
  Tensor positions;
  LayerInputs layer_inputs;
  std::vector<Layer> layers;
  Affine final_norm;
  Tensor head;  // empty if tied to the embedding

  // The same weights with every tensor converted.
  template <class Other>
  ModelWeights<Other> map(const std::function<Other(const Tensor&)>& convert) const {
    using Result = ModelWeights<Other>;
    const auto affine = [&](const Affine& from) {
      return typename Result::Affine{convert(from.weight), convert(from.bias)};
    };
    const auto branch = [&](const Branch& from) {
      return typename Result::Branch{affine(from.norm_before), affine(from.in), affine(from.out),
                                     affine(from.norm_after)};
    };
    const auto recurrence = [&](const Recurrence& from) {
      return typename Result::Recurrence{affine(from.rates), convert(from.taps), convert(from.log_speeds),
                                         convert(from.decay_biases), convert(from.norm)};
    };
    Result result{.embedding = convert(embedding),
                  .positions = convert(positions),
                  .layer_inputs = {convert(layer_inputs.embedding), affine(layer_inputs.projection),
                                   affine(layer_inputs.norm)},
                  .final_norm = affine(final_norm),
                  .head = convert(head)};
    for (const Layer& layer : layers) {
      result.layers.push_back({.attention = branch(layer.attention),
                               .query_norm = affine(layer.query_norm),
                               .key_norm = affine(layer.key_norm),
                               .sinks = convert(layer.sinks),
                               .head_gate = affine(layer.head_gate),
                               .recurrence = recurrence(layer.recurrence),
                               .mlp = branch(layer.mlp),
                               .router = affine(layer.router),
                               .shared_mlp = branch(layer.shared_mlp),
                               .shared_gate = affine(layer.shared_gate),
                               .router_norm = affine(layer.router_norm),
                               .expert_scales = convert(layer.expert_scales),
                               .experts_norm = affine(layer.experts_norm),
                               .input_branch = branch(layer.input_branch),
                               .stream_scale = convert(layer.stream_scale)});
    }
    return result;
  }
};

// A block of a stored tensor. A vector counts as one row. A convolution is [channels, 1, taps], and has a row
// for each channel.
struct StoredBlock {
  std::string name;
  std::vector<int64_t> shape;  // of the whole tensor
  Range rows;
  Range columns;
  bool transposed = false;     // stored as [in, out]
  bool is_projection = false;  // a matrix of a layer
  std::optional<int> expert;

  // These four are of a matrix, whichever way it is stored.
  Range outputs() const { return transposed ? columns : rows; }
  Range inputs() const { return transposed ? rows : columns; }
  int64_t all_outputs() const { return shape[transposed ? 1 : 0]; }
  int64_t all_inputs() const { return shape[transposed ? 0 : 1]; }
};

// Blocks that are joined along their outputs. Those of experts come in the experts' order, and are stacked.
using WeightSource = std::vector<StoredBlock>;

// Where one rank finds each of its weights.
ModelWeights<WeightSource> weight_layout(const Architecture& model, const Shard& shard);

// Where a checkpoint stores these two, if it does.
StoredBlock whole_embedding(const Architecture& model);
StoredBlock whole_head(const Architecture& model);

std::vector<WeightSource> all_sources(const ModelWeights<WeightSource>& layout);
std::vector<StoredBlock> all_blocks(const ModelWeights<WeightSource>& layout);

}  // namespace patchsweep::arch
