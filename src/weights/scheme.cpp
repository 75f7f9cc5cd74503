#include "src/weights/scheme.h"

#include "src/base/strings.h"
#include "src/io/json.h"

namespace patchsweep::weights {
namespace {

using Kind = Scheme::Kind;

InputError unread_format(const std::string& format) {
  return InputError(
      "this checkpoint is quantised with {}, which is not read; docs/checkpoints.md lists the formats that "
      "are. "
      "Name the model's original, with quantize = \"nf4\" if you want 4 bits, or serve this one and use a "
      "chat "
      "API. If its weights are really full ones, remove quantization_config from config.json",
      format);
}

Scheme four_bit_scheme(FourBits table) {
  return {Kind::four_bits, fmt::format("quantised to {}", four_bit_names.of(table)), four_bit_format(table)};
}

Scheme bitsandbytes_scheme(const io::Json& config) {
  if (!io::value_or(config, "load_in_4bit", false)) throw unread_format("bitsandbytes' 8 bits");
  return four_bit_scheme(
      four_bit_names.parse(io::value_or<std::string>(config, "bnb_4bit_quant_type", "fp4")));
}

Scheme fp8_scheme(const io::Json& config, const char* block_key) {
  Scheme scheme{Kind::fp8, "quantised to fp8, with activations not rounded", {.coding = arch::Coding::fp8}};
  scheme.fp8_block = io::value_or(config, block_key, scheme.fp8_block);
  if (scheme.fp8_block[0] < 1 || scheme.fp8_block[1] < 1)
    throw InputError("{} must be two numbers above 0; get a whole copy of the model", block_key);
  return scheme;
}

// A group size of -1 means one group for each output.
Scheme integer_scheme(Kind kind, const char* maker, int bits, int group_size, bool has_zeros) {
  if (bits < 2 || bits > 8) throw unread_format(fmt::format("{} bits in {}", bits, maker));
  return {kind,
          fmt::format("quantised to {} bits with {}", bits, maker),
          {.coding = bits <= 4 ? arch::Coding::int4 : arch::Coding::int8,
           .group_size = group_size > 0 ? group_size : arch::widest_group,
           .has_offsets = has_zeros}};
}

Scheme awq_scheme(const io::Json& config) {
  const std::string layout =
      lower(io::value_or(config, "version", io::value_or<std::string>(config, "format", "gemm")));
  const int bits = io::value_or(config, "bits", 4);
  if (layout != "gemm" || bits != 4)
    throw unread_format(fmt::format("AWQ's layout {:.20?} in {} bits", layout, bits));
  return integer_scheme(Kind::awq, "AWQ", bits, io::value_or(config, "group_size", 128), true);
}

Scheme gptq_scheme(const io::Json& config) {
  const std::string layout =
      lower(io::value_or(config, "checkpoint_format", io::value_or<std::string>(config, "format", "gptq")));
  if ((layout != "gptq" && layout != "gptq_v2") || io::value_or(config, "is_marlin_format", false))
    throw unread_format(fmt::format("GPTQ's layout {:.20?}", layout == "gptq" ? "marlin" : layout));
  if (io::has(config, "rotation") || io::has(config, "adapter"))
    throw unread_format("GPTQ's rotations or adapters");
  Scheme scheme = integer_scheme(Kind::gptq, "GPTQ", io::value_or(config, "bits", 4),
                                 io::value_or(config, "group_size", 128), true);
  scheme.lowers_zeros = layout == "gptq";
  return scheme;
}

Scheme compressed_tensors_scheme(const io::Json& config) {
  if (!io::value_or(config, "transform_config", io::Json::object()).empty())
    throw unread_format("compressed-tensors' rotations");
  std::optional<Scheme> of_floats;
  std::optional<Scheme> of_integers;
  bool rounds_activations = false;
  for (const io::Json& group : config.at("config_groups")) {
    const io::Json weights = io::value_or(group, "weights", io::Json::object());
    const auto type = io::value_or<std::string>(weights, "type", "int");
    const int bits = io::value_or(weights, "num_bits", 8);
    rounds_activations = rounds_activations || io::has(group, "input_activations");
    if (type == "int") {
      of_integers =
          integer_scheme(Kind::compressed_integers, "compressed-tensors", bits,
                         io::value_or(weights, "group_size", -1), !io::value_or(weights, "symmetric", true));
    } else if (type == "float" && bits == 8 && io::value_or(weights, "group_size", 0) != 32) {
      of_floats = fp8_scheme(weights, "block_structure");
    } else {
      const char* scaling = io::value_or(weights, "group_size", 0) == 32 ? "MX" : "NV";
      throw unread_format(fmt::format("compressed-tensors' {}FP{}", scaling, bits));
    }
  }
  if (!of_integers && !of_floats) throw unread_format("compressed-tensors, in no group of weights");
  if (!of_integers) return *of_floats;
  if (of_floats) {
    of_integers->fp8_block = of_floats->fp8_block;
    of_integers->description += ", and in part to fp8";
  }
  if (rounds_activations) of_integers->description += ", with activations not rounded";
  return *of_integers;
}

bool bears_out(const Scheme& scheme, const std::string& name, const StoredTensor& tensor) {
  const bool is_weight = name.ends_with(".weight");  // and no zero point
  switch (scheme.kind) {
    case Kind::fp8: return is_weight && tensor.type == "F8_E4M3";
    case Kind::mxfp4: return name.ends_with("_blocks");
    case Kind::awq:
    case Kind::gptq: return name.ends_with(".qweight");
    case Kind::compressed_integers:
      return name.ends_with(".weight_packed") || (is_weight && tensor.type == "I8");
    case Kind::four_bits:
    case Kind::none: break;
  }
  return false;
}

}  // namespace

Scheme read_scheme(const fs::path& folder) {
  const io::Json whole = io::read_json(folder / "config.json");
  if (!io::has(whole, "quantization_config")) {
    if (io::has(whole, "quantization")) throw unread_format("MLX");
    return {};
  }
  return io::reading_json((folder / "config.json").string(), [&] {
    const io::Json& config = whole["quantization_config"];
    const std::string method = lower(io::value_or<std::string>(
        config, "quant_method", config.contains("load_in_4bit") ? "bitsandbytes" : ""));
    if (method == "bitsandbytes") return bitsandbytes_scheme(config);
    if (method == "fp8" || method == "fbgemm_fp8") return fp8_scheme(config, "weight_block_size");
    if (method == "mxfp4") return Scheme{Kind::mxfp4, "with experts in mxfp4", arch::mxfp4_format};
    if (method == "awq") return awq_scheme(config);
    if (method == "gptq") return gptq_scheme(config);
    if (method == "compressed-tensors") return compressed_tensors_scheme(config);
    if (method.empty() && io::has(whole, "quantization")) throw unread_format("MLX");
    throw unread_format(method.empty() ? "a method that it does not name" : fmt::format("{:.40?}", method));
  });
}

Scheme true_scheme(const Scheme& claimed, const Checkpoint& checkpoint) {
  if (claimed.kind == Kind::none) return claimed;
  bool has_scales = false;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (bears_out(claimed, name, tensor)) return claimed;
    for (const std::string& table : four_bit_names.all()) {
      if (name.ends_with(".quant_state.bitsandbytes__" + table))
        return four_bit_scheme(four_bit_names.parse(table));
    }
    has_scales = has_scales || name.ends_with(".weight_scale") || name.ends_with(".weight_scale_inv");
  }
  // Such a model keeps its full weights, and rounds them as it runs.
  if (has_scales) throw unread_format("scales beside weights that are not rounded yet");
  return {};
}

SharedStore store_of(const SharedCheckpoint& checkpoint, const Scheme& scheme) {
  switch (scheme.kind) {
    case Kind::four_bits: return with_four_bits(checkpoint);
    case Kind::fp8: return with_fp8(checkpoint, scheme.fp8_block);
    case Kind::mxfp4: return with_mxfp4(checkpoint);
    case Kind::awq: return with_awq(checkpoint);
    case Kind::gptq: return with_gptq(checkpoint, scheme.lowers_zeros);
    case Kind::compressed_integers:
      return with_compressed_integers(checkpoint, with_fp8(checkpoint, scheme.fp8_block));
    case Kind::none: break;
  }
  return checkpoint;
}

}  // namespace patchsweep::weights
