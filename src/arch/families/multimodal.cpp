// The text models of checkpoints that read images too. A text has one position along all three of the axes of
// Qwen's rope for images, so for a text that rope is the plain one.

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {
namespace {

// Early configs have the text model's keys at their top. `defaults` fill in what neither place has.
io::Json text_config_of(const io::Json& config, const io::Json& defaults = io::Json::object()) {
  io::Json text = defaults;
  text.update(io::value_or(config, "text_config", config));
  return text;
}

// The outer config decides whether the head is tied. If it is and another head is stored, that one is used.
Architecture beside_images(Architecture model, const io::Json& config, bool is_tied_by_default) {
  model.is_multimodal = true;
  model.tied_head = io::value_or(config, "tie_word_embeddings", is_tied_by_default);
  return model;
}

}  // namespace

Architecture gemma3(const io::Json& config) {
  Architecture model = gemma3_text(io::value_or(config, "text_config", io::Json::object()));
  model.logit_cap.reset();  // transformers' class for these checkpoints applies none
  return beside_images(model, config, true);
}

Architecture gemma4(const io::Json& config) {
  return beside_images(gemma4_text(text_config_of(config)), config, true);
}

Architecture gemma4_unified(const io::Json& config) {
  return beside_images(gemma4_unified_text(text_config_of(config)), config, true);
}

Architecture mistral3(const io::Json& config) {
  const io::Json& text = config.at("text_config");
  const auto type = io::value_or<std::string>(text, "model_type", "mistral");
  if (type != "mistral" && type != "ministral3")
    throw InputError("the family '{}' is not supported as the text model of mistral3; choose another model",
                     type);
  return beside_images(type == "mistral" ? mistral(text) : ministral3(text), config, true);
}

Architecture qwen2_vl(const io::Json& config) {
  Architecture model = qwen2(text_config_of(
      config,
      {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"num_key_value_heads", 8}, {"max_window_layers", 80}}));
  const bool is_tied_within = model.tied_head;
  model = beside_images(model, config, false);
  model.tied_head = model.tied_head || is_tied_within;
  return model;
}

Architecture qwen3_vl(const io::Json& config) {
  const Architecture model =
      qwen3(text_config_of(config, {{"rope_theta", 5e5}, {"max_position_embeddings", 128'000}}));
  return beside_images(model, config, model.tied_head);
}

Architecture qwen3_vl_moe(const io::Json& config) {
  io::Json text = text_config_of(config, {{"rope_theta", 5e5}, {"max_position_embeddings", 128'000}});
  text["norm_topk_prob"] = true;  // whatever the config says
  return beside_images(qwen3_moe(text), config, false);
}

Architecture qwen3_5(const io::Json& config) {
  const Architecture model = qwen3_5_text(text_config_of(config));
  return beside_images(model, config, model.tied_head);
}

Architecture qwen3_5_moe(const io::Json& config) {
  const Architecture model = qwen3_5_moe_text(text_config_of(config));
  return beside_images(model, config, model.tied_head);
}

}  // namespace patchsweep::arch::families
