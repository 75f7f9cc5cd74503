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
    if (model_.layer_input_width > 0) {
      const Axis inputs = whole(int64_t{model_.layers} * model_.layer_input_width);
      layout.layer_inputs = {
          .embedding = {matrix_block("model.embed_tokens_per_layer", vocabulary, inputs)},
          .norm = norm("model.per_layer_projection_norm", whole(model_.layer_input_width))};
      add_projection(layout.layer_inputs.projection, "model.per_layer_model_projection", inputs, hidden(),
                     false);
    }
    if (!model_.tied_head) layout.head = {matrix_block(names_.head, vocabulary, hidden())};
    for (int index = 0; index < model_.layers; ++index) layout.layers.push_back(layer(index));
    return layout;
  }

 private:
  Axis hidden() const { return whole(model_.hidden); }

  // The group sums a branch's output, so only its first rank adds the bias.
  bool is_first_rank() const { return shard_.vocabulary.begin == 0; }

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
      const std::string own =
          fmt::format("{}{}experts.{}.", prefix, model_.naming == Naming::gemma4 ? "" : "mlp.", expert);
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

  // Each head's gate follows its query in one matrix.
  void split_off_gates(Layout::Layer& layer, const std::string& name, int index) const {
    const HeadShard& own = shard_.heads[index];
    const int64_t length = int64_t{2} * model_.heads_of(index).count * own.dim;
    Affine queries;
    for (int64_t head = own.heads.begin; head < own.heads.end(); ++head) {
      const Range query{2 * head * own.dim, own.dim};
      add_projection(queries, name, {length, query}, hidden(), model_.qkv_bias);
      add_projection(layer.head_gate, name, {length, query.shifted(own.dim)}, hidden(), model_.qkv_bias);
    }
    for (const auto part : {&Affine::weight, &Affine::bias}) {
      WeightSource& fused = layer.attention.in.*part;
      if (!fused.empty())
        fused.insert(fused.erase(fused.begin()), (queries.*part).begin(), (queries.*part).end());
    }
  }

  void add_attention(Layout::Layer& layer, const std::string& prefix, int index) const {
    const LayerSpec& spec = model_.layer_specs[index];
    const Heads all = model_.heads_of(index);
    const HeadShard& own = shard_.heads[index];
    const Axis queries{int64_t{all.count} * all.dim, own.heads.times(all.dim)};
    const Axis keys{int64_t{all.kv_count} * all.dim, own.kv_heads.times(all.dim)};
    BranchNames names = names_.attention;
    if (spec.values_from_keys) names.in[2] = names.in[1];
    layer.attention =
        branch(prefix, names, spec.keys_from ? std::vector{queries} : std::vector{queries, keys, keys},
               model_.qkv_bias, model_.attention_output_bias);
    if (model_.gates_heads) split_off_gates(layer, prefix + names.in[0], index);
    if (model_.has_sinks) layer.sinks = {vector_block(prefix + "self_attn.sinks", {all.count, own.heads})};
    if (model_.query_key_norm == QueryKeyNorm::none) return;
    const bool per_head = model_.query_key_norm == QueryKeyNorm::per_head;
    layer.query_norm = norm(prefix + "self_attn.q_norm", per_head ? whole(all.dim) : queries);
    if (!spec.keys_from) layer.key_norm = norm(prefix + "self_attn.k_norm", per_head ? whole(all.dim) : keys);
  }

  void add_recurrence(Layout::Layer& layer, const std::string& prefix, int index) const {
    const Heads all = model_.heads_of(index);
    const HeadShard& own = shard_.heads[index];
    const Axis heads{all.count, own.heads};
    const Axis keys{int64_t{all.kv_count} * model_.recurrent_key_dim,
                    own.kv_heads.times(model_.recurrent_key_dim)};
    const Axis values{int64_t{all.count} * all.dim, own.heads.times(all.dim)};
    const int64_t channels = 2 * keys.length + values.length;
    const std::string name = prefix + "linear_attn.";
    layer.attention = norms(prefix, names_.attention);
    for (const Range part : {keys.own, keys.own.shifted(keys.length), values.own.shifted(2 * keys.length)}) {
      add_projection(layer.attention.in, name + "in_proj_qkv", {channels, part}, hidden(), false);
      layer.recurrence.taps.push_back(
          {name + "conv1d.weight", {channels, 1, convolution_taps}, part, {0, convolution_taps}});
    }
    add_projection(layer.attention.out, name + "out_proj", hidden(), values, false);
    add_projection(layer.head_gate, name + "in_proj_z", values, hidden(), false);
    add_projection(layer.recurrence.rates, name + "in_proj_b", heads, hidden(), false);
    add_projection(layer.recurrence.rates, name + "in_proj_a", heads, hidden(), false);
    layer.recurrence.log_speeds = {vector_block(name + "A_log", heads)};
    layer.recurrence.decay_biases = {vector_block(name + "dt_bias", heads)};
    layer.recurrence.norm = {vector_block(name + "norm.weight", whole(all.dim))};
  }

  void add_mixture(Layout::Layer& layer, const std::string& prefix, int index) const {
    const LayerSpec& spec = model_.layer_specs[index];
    const Axis scores = whole(spec.experts.value().count);
    layer.mlp = experts(prefix, spec.experts->count, {spec.mlp_width, shard_.mlps[index]});
    const std::string router = prefix + (model_.naming == Naming::gpt_oss  ? "mlp.router"
                                         : model_.naming == Naming::gemma4 ? "router.proj"
                                                                           : "mlp.gate");
    layer.router.weight = {matrix_block(router, scores, hidden())};
    if (model_.mlp_bias) layer.router.bias = {vector_block(router + ".bias", scores)};
    if (spec.shared_width == 0) return;

    const std::vector<Axis> widths(2, {spec.shared_width, shard_.shared_mlps[index]});
    if (!model_.norms_experts_apart) {
      for (const char* name : {"gate_proj", "up_proj"})
        add_projection(layer.shared_mlp.in, prefix + "mlp.shared_expert." + name, widths[0], hidden(), false);
      add_projection(layer.shared_mlp.out, prefix + "mlp.shared_expert.down_proj", hidden(), widths[0],
                     false);
      layer.shared_gate.weight = {matrix_block(prefix + "mlp.shared_expert_gate", whole(1), hidden())};
      return;
    }
    layer.shared_mlp = branch(prefix, names_.mlp, widths, false, false);
    layer.shared_mlp.norm_after = norm(prefix + "post_feedforward_layernorm_1", hidden());
    layer.mlp.norm_before = norm(prefix + "pre_feedforward_layernorm_2", hidden());
    layer.experts_norm = norm(prefix + "post_feedforward_layernorm_2", hidden());
    layer.router_norm.weight = {vector_block(prefix + "router.scale", hidden())};
    layer.expert_scales = {vector_block(prefix + "router.per_expert_scale", scores)};
  }

  Layout::Layer layer(int index) const {
    const std::string prefix = fmt::format("{}.{}.", names_.layer, index);
    const LayerSpec& spec = model_.layer_specs[index];
    Layout::Layer result;
    spec.is_recurrent ? add_recurrence(result, prefix, index) : add_attention(result, prefix, index);
    if (spec.experts) {
      add_mixture(result, prefix, index);
    } else {
      const std::vector<Axis> widths(model_.gated_mlp ? 2 : 1, {spec.mlp_width, shard_.mlps[index]});
      result.mlp = branch(prefix, names_.mlp, widths, model_.mlp_bias, model_.mlp_bias);
    }
    if (model_.naming == Naming::old_olmo)
      std::ranges::reverse(result.mlp.in.weight);  // it stores up, then gate
    if (model_.layer_input_width > 0) {
      const Axis input = whole(model_.layer_input_width);
      add_projection(result.input_branch.in, prefix + "per_layer_input_gate", input, hidden(), false);
      add_projection(result.input_branch.out, prefix + "per_layer_projection", hidden(), input, false);
      result.input_branch.norm_after = norm(prefix + "post_per_layer_input_norm", hidden());
    }
    if (model_.scales_stream) result.stream_scale = {vector_block(prefix + "layer_scalar", whole(1))};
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
