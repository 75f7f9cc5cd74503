#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/arch/built_in_edit.h"
#include "src/arch/packing.h"
#include "src/core/dtype.h"
#include "src/core/site.h"
#include "src/core/tokens.h"

namespace patchsweep::arch {

enum class NormKind { rms, rms_one_plus_weight, layer, layer_unweighted };
enum class QueryKeyNorm { none, per_head, across_heads };

// `clamped_swiglu` is gpt-oss's. Its gate and up numbers alternate, and it gives
// (up + 1) * gate * sigmoid(1.702 * gate), after it has cut the gate off at 7 and up at ±7.
enum class Activation { silu, gelu, gelu_tanh, relu, clamped_swiglu };
inline constexpr float swiglu_limit = 7;
inline constexpr float swiglu_slope = 1.702F;

// How a checkpoint names and fuses its tensors.
enum class Naming { llama, gpt2, old_olmo, phi3, gpt_oss, gemma4 };

// Rotary position embeddings. Each pair of a head's numbers turns at its own frequency, and a scaling slows
// some pairs down so that the model can read longer texts. At most one of the three scalings is set.
struct Rope {
  // Llama 3 slows only the slow pairs, and blends those between two bounds.
  struct Blend {
    double low_frequency_factor;
    double high_frequency_factor;
    double original_context;
  };

  // YaRN slows the pairs that turn few times over the original context, and leaves those that turn often.
  struct Yarn {
    double many_turns;
    double few_turns;
    double original_context;
    bool has_whole_bounds;
  };

  // Phi's LongRoPE has a factor for each pair: one list for texts within the original context, and another
  // for longer ones.
  struct PairFactors {
    std::vector<float> in_use;
    std::vector<float> for_long_texts;  // empty once these are in use
    int long_context;
  };

  // Ministral-3 multiplies a query by 1 + rate * ln(1 + the whole original contexts before it).
  struct QueryGrowth {
    double rate;
    int original_context;
  };

  double theta = 10000;
  double factor = 1;          // by which a slowed pair's frequency is divided
  double amplitude = 1;       // of the sines and cosines
  double share_of_head = 1;   // the rest of a head does not turn
  double share_of_pairs = 1;  // the other pairs stand still, though they count for the frequencies
  std::optional<QueryGrowth> query_growth;
  std::optional<Blend> blend;
  std::optional<Yarn> yarn;
  std::optional<PairFactors> pair_factors;

  int turning_numbers(int head_dim) const { return static_cast<int>(head_dim * share_of_head); }
};

// A router sends each token to a few of a layer's experts, which are MLPs of one width. The layer's output is
// the sum of theirs, weighted by the softmax of the router's scores.
struct Experts {
  int count = 0;
  int active = 0;                   // for each token
  bool weights_sum_to_one = false;  // the softmax is over the chosen experts alone, and not over all
};

// A layer's heads. In a recurrent layer, these are its value heads, its key heads and the size of a value.
struct Heads {
  int count = 0;
  int kv_count = 0;
  int dim = 0;

  auto operator<=>(const Heads&) const = default;
};

// Of recurrent layers, whose equations are in model/recurrence/delta_rule.h.
inline constexpr int convolution_taps = 4;
inline constexpr int widest_recurrent_key = 128;  // a GPU keeps a head's state in its registers
inline constexpr float unit_length_epsilon = 1e-6F;

// What may differ from one layer of a model to the next.
struct LayerSpec {
  bool slides = false;
  int mlp_width = 0;               // of the one MLP, or of each expert
  std::optional<Experts> experts;  // unset: the layer is dense
  int shared_width = 0;            // of an MLP beside the experts, which every token uses

  std::optional<Heads> own_heads;  // unset: the model's usual ones
  bool is_recurrent = false;       // in place of attention
  std::optional<int> keys_from;    // the earlier layer whose keys and values it reads, in place of its own
  bool values_from_keys = false;   // one matrix makes both

  int all_mlps() const { return experts ? experts->count : 1; }
  int active_mlps() const { return experts ? experts->active : 1; }
  int active_width() const { return active_mlps() * mlp_width + shared_width; }
  bool stores_keys() const { return !is_recurrent && !keys_from; }
};

struct StoredBlock;

// All that the forward pass needs to know of a model. A family is a way to fill this in.
struct Architecture {
  std::string family;
  Naming naming = Naming::llama;
  bool is_multimodal = false;  // the checkpoint holds this text model beside a vision tower

  int layers = 0;
  int hidden = 0;
  int heads = 0;  // these three are the usual ones; `heads_of` gives a layer's
  int kv_heads = 0;
  int head_dim = 0;
  int vocabulary = 0;
  int context = 0;
  std::vector<LayerSpec> layer_specs;  // one for each layer

  NormKind norm = NormKind::rms;
  double norm_epsilon = 1e-6;
  bool norm_before = true;  // of each branch's input
  bool norm_after = false;  // of each branch's output
  QueryKeyNorm query_key_norm = QueryKeyNorm::none;
  bool norms_values = false;  // in each head, with no weight
  // The router, the experts and the shared MLP each have norms of their own. Otherwise a shared MLP has a
  // gate.
  bool norms_experts_apart = false;

  std::optional<Rope> rope;          // unset: learned positions
  std::optional<Rope> sliding_rope;  // of the sliding layers, if they have their own
  double attention_scale = 1;
  std::optional<double> qkv_clip;  // it acts after any norm of the queries and keys
  std::optional<double> score_cap;
  bool has_sinks = false;    // each head has a score of its own in the softmax, with no value
  bool gates_heads = false;  // attention's output is multiplied by the sigmoid of a gate
  int recurrent_key_dim = 0;
  int window = 0;  // how many keys a query sees in a sliding layer, its own included

  bool gated_mlp = true;
  Activation activation = Activation::silu;

  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;  // in a mixture, of the router too

  bool scaled_embedding = false;  // by the square root of `hidden`
  bool scales_stream = false;     // each layer ends by multiplying the whole stream by a number of its own
  int layer_input_width = 0;  // of what each layer takes from the token itself, in a third branch before that
  bool tied_head = false;
  std::optional<double> logit_cap;

  std::shared_ptr<const BuiltInEdit> edit;  // null unless the model is an exported edit

  std::optional<TokenId> start_token;
  Tokens end_tokens;

  bool is_stored_in_bfloat16 = false;  // as the config says; a plan has no weights to look at

  // How the files have quantised a matrix, if they have. It serves estimates and checks, which read no
  // weights. The function is empty unless the model is quantised.
  std::function<std::optional<PackedFormat>(const StoredBlock&)> format_of;

  // All layers that have experts have as many. It is 0 in a dense model.
  int expert_count() const {
    const auto routed =
        std::ranges::find_if(layer_specs, [](const LayerSpec& own) { return own.experts.has_value(); });
    return routed == layer_specs.end() ? 0 : routed->experts->count;
  }

  Heads heads_of(int layer) const {
    return layer_specs[layer].own_heads.value_or(Heads{heads, kv_heads, head_dim});
  }

  // Those that the rope of the sliding layers turns, or that of the other layers with attention.
  Heads heads_of_ropes(bool slides) const {
    for (int layer = 0; layer < layers; ++layer) {
      if (layer_specs[layer].slides == slides && !layer_specs[layer].is_recurrent) return heads_of(layer);
    }
    return {heads, kv_heads, head_dim};
  }

  bool shares_keys() const { return layer_specs.back().keys_from.has_value(); }

  // How many numbers an activation has there.
  int width_of(Site site, int layer) const {
    if (site == Site::router) return expert_count();
    return site == Site::head ? heads_of(layer).dim : hidden;
  }

  // Activations enter and leave a pass as vectors of the stream's width, so none may be wider.
  bool can_hook(Site site) const {
    for (int layer = 0; layer < layers; ++layer) {
      if (width_of(site, layer) == 0 || width_of(site, layer) > hidden) return false;
    }
    return true;
  }

  // True if the model could read longer texts than `context`, with its other rope.
  bool has_unused_long_rope() const {
    return rope && rope->pair_factors && !rope->pair_factors->for_long_texts.empty();
  }

  // How many keys a query of this layer sees, or 0 for all.
  int window_of(int layer) const { return layer_specs[layer].slides ? window : 0; }
};

}  // namespace patchsweep::arch
