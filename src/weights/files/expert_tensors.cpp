#include "src/weights/files/expert_tensors.h"

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/core/table.h"

namespace patchsweep::weights {
namespace {

// A way to cut one expert's share of a fused tensor into equal parts.
struct Cut {
  std::string_view fused;
  Row parts;
};

const std::vector<Cut>& cuts() {
  static const std::vector<Cut> all{{"gate_up_proj", {"gate_proj.weight", "up_proj.weight"}},
                                    {"gate_up_proj", {"gate_up_proj.weight"}},
                                    {"gate_up_proj_bias", {"gate_up_proj.bias"}},
                                    {"gate_up_proj_blocks", {"gate_up_proj.weight_blocks"}},
                                    {"gate_up_proj_scales", {"gate_up_proj.weight_scales"}},
                                    {"down_proj", {"down_proj.weight"}},
                                    {"down_proj_bias", {"down_proj.bias"}},
                                    {"down_proj_blocks", {"down_proj.weight_blocks"}},
                                    {"down_proj_scales", {"down_proj.weight_scales"}}};
  return all;
}

// A tensor that cannot be cut so has no parts, which the model then lacks.
void add_parts(const std::string& owner, const StoredTensor& fused, const Row& names,
               std::map<std::string, StoredTensor>& parts) {
  constexpr int64_t most_experts = 1024;
  const std::vector<int64_t>& shape = fused.shape;
  const int64_t each = std::ssize(names);
  if (shape.size() < 2 || fused.is_column_major || shape[0] < 1 || shape[0] > most_experts) return;
  if (shape[1] % each != 0 || fused.bytes % (shape[0] * each) != 0) return;
  StoredTensor part = fused;
  part.shape.erase(part.shape.begin());
  part.shape[0] /= each;
  part.bytes /= shape[0] * each;
  for (int64_t expert = 0; expert < shape[0]; ++expert) {
    for (const std::string& name : names) {
      parts[fmt::format("{}.{}.{}", owner, expert, name)] = part;
      part.offset += part.bytes;
    }
  }
}

// Qwen3-VL-MoE has them as [experts, hidden, 2 * width] and [experts, width, hidden]. No two tensors fit both
// ways.
bool are_transposed(const StoredTensor& in, const StoredTensor& out) {
  return in.shape.size() == 3 && out.shape.size() == 3 && in.shape[0] == out.shape[0] &&
         in.shape[1] == out.shape[2] && in.shape[2] == 2 * out.shape[1];
}

void add_transposed_parts(const std::string& owner, const StoredTensor& fused, const Row& names,
                          std::map<std::string, StoredTensor>& parts) {
  std::map<std::string, StoredTensor> wholes;
  add_parts(owner, fused, {""}, wholes);
  const int64_t each = std::ssize(names);
  for (auto [prefix, part] : wholes) {
    const int64_t inputs = part.shape[0];
    part.is_column_major = true;
    part.column_stride = part.shape[1];
    part.shape = {part.shape[1] / each, inputs};
    part.bytes /= each;
    for (const std::string& name : names) {
      parts[prefix + name] = part;
      part.offset += part.bytes / std::max<int64_t>(1, inputs);
    }
  }
}

}  // namespace

std::optional<std::string> mixtral_name_of(const std::string& name) {
  const bool is_router = name.ends_with(".mlp.gate") || name.find(".mlp.gate.") != std::string::npos;
  if (!is_router && name.find(".mlp.experts.") == std::string::npos) return std::nullopt;
  std::string own = replace_all(name, ".mlp.", ".block_sparse_moe.");
  own = replace_all(own, ".gate_proj", ".w1");
  own = replace_all(own, ".down_proj", ".w2");
  return replace_all(own, ".up_proj", ".w3");
}

std::map<std::string, StoredTensor> parts_of_fused_experts(
    const std::map<std::string, StoredTensor>& tensors) {
  std::map<std::string, StoredTensor> parts;
  for (const auto& [name, fused] : tensors) {
    const std::string owner = name.substr(0, name.rfind('.'));
    if (!owner.ends_with(".experts")) continue;
    const auto in = tensors.find(owner + ".gate_up_proj");
    const auto out = tensors.find(owner + ".down_proj");
    // gpt-oss, which alone has biases, has a layout that reads its matrices transposed.
    const bool is_transposed = in != tensors.end() && out != tensors.end() &&
                               !tensors.contains(owner + ".down_proj_bias") &&
                               are_transposed(in->second, out->second);
    for (const Cut& cut : cuts()) {
      if (name == fmt::format("{}.{}", owner, cut.fused))
        (is_transposed ? add_transposed_parts : add_parts)(owner, fused, cut.parts, parts);
    }
  }
  return parts;
}

}  // namespace patchsweep::weights
