// Reads a rope from a config, in the forms of transformers 4 and 5.

#include <cmath>

#include "src/arch/families/families.h"

namespace patchsweep::arch::families {
namespace {

io::Json rope_keys_of(const io::Json& config) {
  const io::Json keys =
      io::value_or(config, "rope_scaling", io::value_or(config, "rope_parameters", io::Json::object()));
  return io::value_or(keys, "full_attention", keys);
}

double positive(const io::Json& keys, const char* key, std::optional<double> fallback = std::nullopt) {
  if (!io::has(keys, key) && fallback) return *fallback;
  if (!io::has(keys, key) || !keys[key].is_number() || keys[key] <= 0)
    throw InputError("the rope's '{}' must be a number above 0; get a whole copy of the model", key);
  return keys[key];
}

double yarn_amplitude(const io::Json& keys, double factor) {
  const auto growth = [&](double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; };
  const double above = io::value_or(keys, "mscale", 0.0);
  const double below = io::value_or(keys, "mscale_all_dim", 0.0);
  return above != 0 && below != 0 ? growth(above) / growth(below) : growth(1);
}

Rope rope_from(const io::Json& keys, const std::string& type, double theta, int context,
               int original_context) {
  Rope rope{.theta = positive(keys, "rope_theta", theta)};
  const double growth = 1.0 * context / original_context;
  if (type == "linear") {
    rope.factor = positive(keys, "factor");
  } else if (type == "llama3") {
    rope.factor = positive(keys, "factor");
    rope.blend = Rope::Blend{positive(keys, "low_freq_factor"), positive(keys, "high_freq_factor"),
                             static_cast<double>(original_context)};
  } else if (type == "yarn") {
    rope.factor = positive(keys, "factor", growth);
    rope.amplitude = positive(keys, "attention_factor", yarn_amplitude(keys, rope.factor));
    rope.yarn = Rope::Yarn{.many_turns = positive(keys, "beta_fast", 32),
                           .few_turns = positive(keys, "beta_slow", 1),
                           .original_context = static_cast<double>(original_context),
                           .has_whole_bounds = io::value_or(keys, "truncate", true)};
  } else if (type == "longrope") {
    const double factor = positive(keys, "factor", growth);
    const double amplitude = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original_context));
    rope.amplitude = positive(keys, "attention_factor", amplitude);
    rope.pair_factors = Rope::PairFactors{keys.at("short_factor"), keys.at("long_factor"), context};
  } else if (type == "proportional") {
    rope.factor = positive(keys, "factor", 1);
  } else if (type != "default" && type != "mrope") {
    throw InputError("rope scaling of type '{}' is not supported; use the model's config without it", type);
  }
  return rope;
}

// Early configs of Phi-3 call LongRoPE "su" or "yarn".
std::string type_of(const io::Json& keys) {
  const auto type = io::value_or(keys, "rope_type", io::value_or<std::string>(keys, "type", "default"));
  return (type == "su" || type == "yarn") && keys.contains("short_factor") ? "longrope" : type;
}

}  // namespace

int original_context_of(const io::Json& config, int context) {
  const char* key = "original_max_position_embeddings";
  return size_of(config, key, size_of(rope_keys_of(config), key, context));
}

Rope parse_rope(const io::Json& config, const Defaults& defaults) {
  const io::Json keys = rope_keys_of(config);
  const int context = size_of(config, "max_position_embeddings", defaults.context);
  const double theta = positive(config, "rope_theta", defaults.rope_theta);
  Rope rope = rope_from(keys, type_of(keys), theta, context, original_context_of(config, context));
  const char* share = "partial_rotary_factor";
  rope.share_of_head = positive(keys, share, positive(config, share, 1));
  if (type_of(keys) == "proportional" && rope.share_of_head < 1)
    std::swap(rope.share_of_head, rope.share_of_pairs);
  if (rope.share_of_head > 1 || (rope.share_of_head < 1 && !defaults.may_turn_part_of_head))
    throw InputError("{} = {} is not supported in this family; choose another model", share,
                     rope.share_of_head);
  return rope;
}

Rope parse_sliding_rope(const io::Json& config, double theta) {
  const io::Json listed = io::value_or(config, "rope_parameters", io::Json::object());
  const io::Json keys = io::value_or(listed, "sliding_attention", io::Json::object());
  if (type_of(keys) == "longrope")
    throw InputError("LongRoPE is not supported in this family; choose another model");
  io::Json own = config;
  own.erase("rope_scaling");
  own["rope_parameters"] = keys;
  own["rope_theta"] = theta;
  return parse_rope(own);
}

}  // namespace patchsweep::arch::families
