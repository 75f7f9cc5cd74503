#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/core/dtype.h"
#include "src/core/site.h"
#include "src/core/tokens.h"

namespace patchsweep::arch {

enum class NormKind { rms, rms_one_plus_weight, layer, layer_unweighted };
enum class QueryKeyNorm { none, per_head, across_heads };
enum class Activation { silu, gelu, gelu_tanh, relu };

// How a checkpoint names and fuses its tensors.
enum class Naming { llama, gpt2, old_olmo };

struct Rope {
  double theta = 10000;
  // Frequencies are divided by `factor`. Llama 3 divides only the slow ones, and blends those between two
  // bounds.
  double factor = 1;
  struct Blend {
    double low_frequency_factor;
    double high_frequency_factor;
    double original_context;
  };
  std::optional<Blend> blend;
};

// All that the forward pass needs to know of a model. A family is a way to fill this in.
struct Architecture {
  std::string family;
  Naming naming = Naming::llama;

  int layers = 0;
  int hidden = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int mlp_width = 0;
  int vocabulary = 0;
  int context = 0;

  NormKind norm = NormKind::rms;
  double norm_epsilon = 1e-6;
  bool norm_before = true;  // of each branch's input
  bool norm_after = false;  // of each branch's output
  QueryKeyNorm query_key_norm = QueryKeyNorm::none;

  std::optional<Rope> rope;  // unset: learned positions
  double attention_scale = 1;
  std::optional<double> qkv_clip;
  std::optional<double> score_cap;
  int window = 0;            // how many keys a query sees in a sliding layer, its own included
  std::vector<bool> slides;  // per layer

  bool gated_mlp = true;
  Activation activation = Activation::silu;

  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;

  bool scaled_embedding = false;  // by the square root of `hidden`
  bool tied_head = false;
  std::optional<double> logit_cap;

  std::optional<TokenId> start_token;
  Tokens end_tokens;

  bool is_stored_in_bfloat16 = false;  // as the config says; a plan has no weights to look at

  // How many numbers an activation has there.
  int width_of(Site site) const { return site == Site::head ? head_dim : hidden; }

  // Activations enter and leave a pass as vectors of the stream's width, so none may be wider.
  bool can_hook(Site site) const { return width_of(site) <= hidden; }

  // How many keys a query of this layer sees, or 0 for all.
  int window_of(int layer) const { return slides[layer] ? window : 0; }
};

}  // namespace patchsweep::arch
