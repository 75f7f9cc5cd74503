#include "src/arch/weight_layout.h"

#include <algorithm>

namespace patchsweep::arch {
namespace {

using Layout = ModelWeights<WeightSource>;
using Affine = Layout::Affine;

struct BranchNames {
  const char* norm_before;
  std::vector<const char*> in;  // a single name is a fused matrix
  const char* out;
  const char* norm_after;
};

struct TensorNames {
  const char* embedding;
  const char* positions;
  const char* final_norm;
  const char* head;
  const char* layer;
  BranchNames attention;
  BranchNames mlp;
};

TensorNames tensor_names(const Architecture& model) {
  if (model.naming == Naming::gpt2) {
    return {.embedding = "transformer.wte",
            .positions = "transformer.wpe",
            .final_norm = "transformer.ln_f",
            .head = "lm_head",
            .layer = "transformer.h",
            .attention = {"ln_1", {"attn.c_attn"}, "attn.c_proj", ""},
            .mlp = {"ln_2", {"mlp.c_fc"}, "mlp.c_proj", ""}};
  }
  if (model.naming == Naming::old_olmo) {
    return {.embedding = "model.transformer.wte",
            .final_norm = "",
            .head = "model.transformer.ff_out",
            .layer = "model.transformer.blocks",
            .attention = {"", {"att_proj"}, "attn_out", ""},
            .mlp = {"", {"ff_proj"}, "ff_out", ""}};
  }
  if (model.naming == Naming::phi3) {
    return {.embedding = "model.embed_tokens",
            .final_norm = "model.norm",
            .head = "lm_head",
            .layer = "model.layers",
            .attention = {"input_layernorm", {"self_attn.qkv_proj"}, "self_attn.o_proj", ""},
            .mlp = {"post_attention_layernorm", {"mlp.gate_up_proj"}, "mlp.down_proj", ""}};
  }
  // post_attention_layernorm is the attention's output norm where there is one, and else the MLP's input
  // norm.
  return {.embedding = "model.embed_tokens",
          .final_norm = "model.norm",
          .head = "lm_head",
          .layer = "model.layers",
          .attention = {"input_layernorm",
                        {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                        "self_attn.o_proj",
                        "post_attention_layernorm"},
          .mlp = {model.norm_after ? "pre_feedforward_layernorm" : "post_attention_layernorm",
                  {"mlp.gate_proj", "mlp.up_proj"},
                  "mlp.down_proj",
                  "post_feedforward_layernorm"}};
}

// One axis of a weight: its whole length, and this rank's part of it.
struct Axis {
  int64_t length;
  Range own;
};

Axis whole(int64_t length) { return {length, {0, length}}; }

StoredBlock vector_block(std::string name, Axis axis) {
  return {std::move(name), {axis.length}, {0, 1}, axis.own};
}

StoredBlock matrix_block(const std::string& name, Axis out, Axis in, bool transposed = false) {
  if (transposed) std::swap(out, in);
  return {name + ".weight", {out.length, in.length}, out.own, in.own, transposed};
}

class LayoutBuilder {
 public:
  LayoutBuilder(const Architecture& model, const Shard& shard)
      : model_(model), shard_(shard), names_(tensor_names(model)) {}

  Layout build() const {
    const Axis vocabulary{model_.vocabulary, shard_.vocabulary};
    Layout layout{.embedding = {matrix_block(names_.embedding, vocabulary, hidden())},
                  .final_norm = norm(names_.final_norm, hidden())};
    if (!model_.rope) layout.positions = {matrix_block(names_.positions, whole(model_.context), hidden())};
    if (!model_.tied_head) layout.head = {matrix_block(names_.head, vocabulary, hidden())};
    for (int index = 0; index < model_.layers; ++index) layout.layers.push_back(layer(index));
    return layout;
  }

 private:
  Axis hidden() const { return whole(model_.hidden); }

  // The group sums a branch's output, so only its first rank adds the bias.
  bool is_first_rank() const { return shard_.heads.begin == 0; }

  Affine norm(const std::string& name, Axis axis) const {
    Affine affine;
    if (model_.norm != NormKind::layer_unweighted) affine.weight = {vector_block(name + ".weight", axis)};
    if (model_.norm == NormKind::layer) affine.bias = {vector_block(name + ".bias", axis)};
    return affine;
  }

  void add_projection(Affine& affine, const std::string& name, Axis out, Axis in, bool biased) const {
    affine.weight.push_back(matrix_block(name, out, in, model_.naming == Naming::gpt2));
    affine.weight.back().is_projection = true;
    if (biased) affine.bias.push_back(vector_block(name + ".bias", out));
  }

  // gpt-oss stores an expert's matrices transposed.
  void add_to_stack(Affine& stack, const std::string& name, int expert, Axis out, Axis in,
                    bool biased) const {
    const bool is_transposed = model_.naming == Naming::gpt_oss;
    StoredBlock& matrix = stack.weight.emplace_back(matrix_block(name, out, in, is_transposed));
    matrix.is_projection = true;
    matrix.expert = expert;
    if (biased) stack.bias.emplace_back(vector_block(name + ".bias", out)).expert = expert;
  }

  Layout::Branch norms(const std::string& prefix, const BranchNames& names) const {
    Layout::Branch result;
    if (model_.norm_before) result.norm_before = norm(prefix + names.norm_before, hidden());
    if (model_.norm_after) result.norm_after = norm(prefix + names.norm_after, hidden());
    return result;
  }

  Layout::Branch branch(const std::string& prefix, const BranchNames& names, const std::vector<Axis>& outputs,
                        bool in_biased, bool out_biased) const {
    Layout::Branch result = norms(prefix, names);
    int64_t fused_length = 0;
    for (const Axis& output : outputs) fused_length += output.length;
    int64_t offset = 0;
    for (size_t i = 0; i < outputs.size(); offset += outputs[i++].length) {
      const bool fused = names.in.size() == 1;
      add_projection(result.in, prefix + names.in[fused ? 0 : i],
                     fused ? Axis{fused_length, outputs[i].own.shifted(offset)} : outputs[i], hidden(),
                     in_biased);
    }
    add_projection(result.out, prefix + names.out, hidden(), outputs[0], out_biased && is_first_rank());
    return result;
  }

  // A checkpoint may spell these names otherwise, or fuse the experts; see weights/files/expert_tensors.h.
  Layout::Branch experts(const std::string& prefix, int count, Axis width) const {
    Layout::Branch result = norms(prefix, names_.mlp);
    for (int expert = 0; expert < count; ++expert) {
      const std::string own = fmt::format("{}mlp.experts.{}.", prefix, expert);
      if (model_.naming == Naming::gpt_oss) {
        const Axis alternating{2 * width.length, width.own.times(2)};
        add_to_stack(result.in, own + "gate_up_proj", expert, alternating, hidden(), model_.mlp_bias);
      } else {
        add_to_stack(result.in, own + "gate_proj", expert, width, hidden(), model_.mlp_bias);
        add_to_stack(result.in, own + "up_proj", expert, width, hidden(), model_.mlp_bias);
      }
      add_to_stack(result.out, own + "down_proj", expert, hidden(), width,
                   model_.mlp_bias && is_first_rank());
    }
    return result;
  }

  Layout::Layer layer(int index) const {
    const std::string prefix = fmt::format("{}.{}.", names_.layer, index);
    const LayerSpec& spec = model_.layer_specs[index];
    const int64_t head = model_.head_dim;
    const Axis queries{model_.heads * head, shard_.heads.times(head)};
    const Axis keys{model_.kv_heads * head, shard_.kv_heads.times(head)};
    const Axis width{spec.mlp_width, shard_.mlps[index]};
    Layout::Layer result{.attention = branch(prefix, names_.attention, {queries, keys, keys}, model_.qkv_bias,
                                             model_.attention_output_bias)};
    if (spec.experts) {
      result.mlp = experts(prefix, spec.experts->count, width);
      const std::string router = prefix + (model_.naming == Naming::gpt_oss ? "mlp.router" : "mlp.gate");
      const Axis scores = whole(spec.experts->count);
      result.router.weight = {matrix_block(router, scores, hidden())};
      if (model_.mlp_bias) result.router.bias = {vector_block(router + ".bias", scores)};
    } else {
      const std::vector<Axis> widths(model_.gated_mlp ? 2 : 1, width);
      result.mlp = branch(prefix, names_.mlp, widths, model_.mlp_bias, model_.mlp_bias);
    }
    if (model_.naming == Naming::old_olmo)
      std::ranges::reverse(result.mlp.in.weight);  // it stores up, then gate
    if (model_.has_sinks)
      result.sinks = {vector_block(prefix + "self_attn.sinks", {model_.heads, shard_.heads})};
    if (model_.query_key_norm != QueryKeyNorm::none) {
      const bool per_head = model_.query_key_norm == QueryKeyNorm::per_head;
      result.query_norm = norm(prefix + "self_attn.q_norm", per_head ? whole(head) : queries);
      result.key_norm = norm(prefix + "self_attn.k_norm", per_head ? whole(head) : keys);
    }
    return result;
  }

  const Architecture& model_;
  const Shard& shard_;
  TensorNames names_;
};

}  // namespace

Layout weight_layout(const Architecture& model, const Shard& shard) {
  return LayoutBuilder(model, shard).build();
}

StoredBlock whole_embedding(const Architecture& model) {
  return matrix_block(tensor_names(model).embedding, whole(model.vocabulary), whole(model.hidden));
}

StoredBlock whole_head(const Architecture& model) {
  return matrix_block(tensor_names(model).head, whole(model.vocabulary), whole(model.hidden));
}

std::vector<WeightSource> all_sources(const Layout& layout) {
  std::vector<WeightSource> sources;
  layout.map<int>([&](const WeightSource& source) {
    if (!source.empty()) sources.push_back(source);
    return 0;
  });
  return sources;
}

std::vector<StoredBlock> all_blocks(const Layout& layout) {
  std::vector<StoredBlock> blocks;
  for (const WeightSource& source : all_sources(layout))
    blocks.insert(blocks.end(), source.begin(), source.end());
  return blocks;
}

}  // namespace patchsweep::arch
