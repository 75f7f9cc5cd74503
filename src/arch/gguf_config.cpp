#include "src/arch/gguf_config.h"

#include <fmt/ranges.h>

#include <ranges>

#include "src/arch/config.h"

namespace patchsweep::arch {
namespace {

// llama.cpp's name for a family, and transformers'. Its llama includes Mistral and Mixtral, and its olmo2
// OLMo-3.
const std::map<std::string, std::string>& gguf_families() {
  static const std::map<std::string, std::string> all{{"gemma2", "gemma2"},
                                                      {"gemma3", "gemma3_text"},
                                                      {"gemma4", "gemma4_text"},
                                                      {"gpt-oss", "gpt_oss"},
                                                      {"llama", "llama"},
                                                      {"mistral3", "ministral3"},
                                                      {"olmo2", "olmo2"},
                                                      {"olmoe", "olmoe"},
                                                      {"qwen2", "qwen2"},
                                                      {"qwen2vl", "qwen2"},
                                                      {"qwen3", "qwen3"},
                                                      {"qwen35", "qwen3_5_text"},
                                                      {"qwen35moe", "qwen3_5_moe_text"},
                                                      {"qwen3moe", "qwen3_moe"},
                                                      {"qwen3vl", "qwen3"},
                                                      {"qwen3vlmoe", "qwen3_moe"}};
  return all;
}

class GgufConfig {
 public:
  explicit GgufConfig(const io::Gguf& file)
      : file_(file), family_(io::value_or<std::string>(file.keys, "general.architecture", "")) {
    if (io::value_or<std::string>(file.keys, "general.type", "model") != "model")
      throw InputError(
          "this GGUF file holds an adapter or a projector for images; name the file of the model itself");
    if (!gguf_families().contains(family_)) {
      throw InputError(
          "the family '{}' is not read from a GGUF file; name the model's original, or a file of one of "
          "these: {}",
          family_, fmt::join(std::views::keys(gguf_families()), ", "));
    }
    if (own("attention.causal") == false)
      throw InputError("a model whose tokens see later ones cannot write; choose another model");
    add_sizes();
    add_rope();
    if (family_ == "gemma2" || family_ == "gemma3") add_gemmas_scale();
    if (family_ == "gemma4") add_gemma4();
    if (family_.starts_with("qwen35")) add_recurrent_layers();
    add_tokens();
  }

  const io::Json& config() const { return config_; }

 private:
  // Null if the file lacks the key.
  io::Json own(const std::string& key) const { return file_.keys.value(family_ + "." + key, io::Json()); }

  // A key may list a value for each layer.
  io::Json in_layer(const std::string& key, int layer) const {
    return own(key).is_array() ? own(key).at(layer) : own(key);
  }

  void copy(io::Json& into, std::initializer_list<std::pair<const char*, const char*>> keys) const {
    for (const auto& [theirs, ours] : keys) {
      if (!own(theirs).is_null()) into[ours] = in_layer(theirs, 0);
    }
  }

  int layers() const { return config_.at("num_hidden_layers"); }

  void list_layer_types(const io::Json& flags, const char* type) {
    for (int layer = 0; layer < layers(); ++layer)
      config_["layer_types"].push_back(flags.at(layer) ? type : "full_attention");
  }

  void add_sizes() {
    copy(config_, {{"block_count", "num_hidden_layers"},
                   {"context_length", "max_position_embeddings"},
                   {"embedding_length", "hidden_size"},
                   {"feed_forward_length", "intermediate_size"},
                   {"attention.head_count", "num_attention_heads"},
                   {"attention.head_count", "num_key_value_heads"},
                   {"attention.head_count_kv", "num_key_value_heads"},
                   {"attention.key_length", "head_dim"},
                   {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
                   {"attention.sliding_window", "sliding_window"},
                   {"attn_logit_softcapping", "attn_logit_softcapping"},
                   {"final_logit_softcapping", "final_logit_softcapping"},
                   {"expert_count", "num_experts"},
                   {"expert_used_count", "num_experts_per_tok"},
                   {"expert_feed_forward_length", "moe_intermediate_size"},
                   {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"}});
    // Layers that predict further tokens only speed up a server.
    if (const io::Json extra = own("nextn_predict_layers"); !extra.is_null())
      config_["num_hidden_layers"] = layers() - extra.get<int>();
    config_.emplace("sliding_window", nullptr);
    if (const io::Json pattern = own("attention.sliding_window_pattern"); pattern.is_array()) {
      list_layer_types(pattern, "sliding_attention");
    } else if (!pattern.is_null()) {
      config_["sliding_window_pattern"] = pattern;
    }
    if (!file_.tensors.contains("token_embd.weight"))
      throw InputError("this GGUF file holds no model's weights; name the file of the model itself");
    config_["vocab_size"] = file_.tensors.at("token_embd.weight").shape.front();
    config_["tie_word_embeddings"] = !file_.tensors.contains("output.weight");
    config_["attention_bias"] = file_.tensors.contains("blk.0.attn_output.bias");
    config_["mlp_bias"] = file_.tensors.contains("blk.0.ffn_down.bias");
    config_["norm_topk_prob"] = family_ != "olmoe";

    config_["model_type"] = gguf_families().at(family_);
    if (family_ == "llama" && io::value_or(config_, "num_experts", 0) > 0) config_["model_type"] = "mixtral";
    if (family_ == "mistral3" && own("attention.temperature_scale").is_null())
      config_["model_type"] = "mistral";
    if (family_ == "olmo2" && io::has(config_, "sliding_window")) config_["model_type"] = "olmo3";
  }

  void add_rope() {
    io::Json rope{{"rope_theta", 10'000}};
    copy(rope, {{"rope.freq_base", "rope_theta"},
                {"rope.scaling.type", "rope_type"},
                {"rope.scaling.factor", "factor"},
                {"rope.scaling.original_context_length", "original_max_position_embeddings"},
                {"rope.scaling.yarn_beta_fast", "beta_fast"},
                {"rope.scaling.yarn_beta_slow", "beta_slow"},
                {"rope.scaling.yarn_attn_factor", "attention_factor"},
                {"rope.scaling.yarn_log_multiplier", "mscale_all_dim"},
                {"rope.scaling.yarn_truncate", "truncate"},
                {"attention.temperature_scale", "llama_4_scaling_beta"}});
    if (rope.value("rope_type", "none") == "none") rope["rope_type"] = "default";
    if (rope.contains("mscale_all_dim")) rope["mscale"] = 1;
    if (family_ == "gpt-oss") rope.emplace("truncate", false);
    if (const io::Json turning = own("rope.dimension_count"); !turning.is_null()) {
      const double usual =
          config_.at("hidden_size").get<double>() / config_.at("num_attention_heads").get<double>();
      rope["partial_rotary_factor"] = turning.get<double>() / config_.value("head_dim", usual);
    }
    io::Json sliding{{"rope_theta", family_ == "olmo2" ? rope["rope_theta"] : io::Json(10'000)}};
    copy(sliding, {{"rope.freq_base_swa", "rope_theta"}});
    const bool has_two = family_ == "gemma3" || family_ == "gemma4" || config_["model_type"] == "olmo3";
    config_["rope_parameters"] =
        has_two ? io::Json{{"full_attention", rope}, {"sliding_attention", sliding}} : rope;
  }

  // The file does not hold it. llama.cpp knows the 27B models, which alone differ, by their layers.
  void add_gemmas_scale() {
    const bool is_27b = layers() == (family_ == "gemma2" ? 46 : 62);
    const double of_27b =
        config_.at("hidden_size").get<double>() / config_.at("num_attention_heads").get<double>();
    config_["query_pre_attn_scalar"] = is_27b ? of_27b : config_.value("head_dim", 256.0);
  }

  void add_gemma4() {
    copy(config_, {{"attention.key_length", "global_head_dim"},
                   {"attention.key_length_swa", "head_dim"},
                   {"attention.shared_kv_layers", "num_kv_shared_layers"},
                   {"embedding_length_per_layer_input", "hidden_size_per_layer_input"},
                   {"expert_used_count", "top_k_experts"}});
    const int last = layers() - 1;
    const io::Json& types = config_.at("layer_types");
    const auto first_full = std::find(types.begin(), types.end(), "full_attention") - types.begin();
    config_["attention_k_eq_v"] = !file_.tensors.contains(fmt::format("blk.{}.attn_v.weight", first_full));
    config_["num_global_key_value_heads"] = in_layer("attention.head_count_kv", last);
    config_["use_double_wide_mlp"] =
        in_layer("feed_forward_length", last) != in_layer("feed_forward_length", 0);
    config_["enable_moe_block"] = io::value_or(config_, "num_experts", 0) > 0;
  }

  void add_recurrent_layers() {
    copy(config_, {{"ssm.conv_kernel", "linear_conv_kernel_dim"},
                   {"ssm.state_size", "linear_key_head_dim"},
                   {"ssm.group_count", "linear_num_key_heads"},
                   {"ssm.time_step_rank", "linear_num_value_heads"},
                   {"full_attention_interval", "full_attention_interval"}});
    config_["linear_value_head_dim"] =
        own("ssm.inner_size").get<int>() / std::max(1, own("ssm.time_step_rank").get<int>());
    if (const io::Json flags = own("attention.recurrent_layers"); flags.is_array())
      list_layer_types(flags, "linear_attention");
  }

  void add_tokens() {
    config_["bos_token_id"] = file_.keys.value("tokenizer.ggml.bos_token_id", io::Json());
    config_["eos_token_id"] = file_.keys.value("tokenizer.ggml.eos_token_ids", io::Json::array());
    for (const char* key :
         {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}) {
      if (io::has(file_.keys, key)) config_["eos_token_id"].push_back(file_.keys[key]);
    }
  }

  const io::Gguf& file_;
  std::string family_;
  io::Json config_;
};

}  // namespace

Architecture architecture_of(const io::Gguf& file) {
  Architecture model = parse_architecture(GgufConfig(file).config());
  model.is_stored_in_bfloat16 = file.tensors.at("token_embd.weight").type == 30;
  // The ropes of Llama 3 and of Gemma-4 are stored as a factor for each pair.
  if (const char* factors = "rope_freqs.weight"; file.tensors.contains(factors)) {
    Rope& rope = model.rope.value();
    rope.pair_factors = Rope::PairFactors{.in_use = file.floats_of(factors)};
    if (2 * std::ssize(rope.pair_factors->in_use) != rope.turning_numbers(model.heads_of_ropes(false).dim))
      throw InputError("{} does not fit the size of the heads; download or copy the file again", factors);
  }
  return model;
}

}  // namespace patchsweep::arch
