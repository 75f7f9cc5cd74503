#include "src/arch/memory.h"

#include <algorithm>
#include <cmath>

#include "src/arch/quantization.h"
#include "src/arch/weight_layout.h"

namespace patchsweep::arch {

namespace {

constexpr int64_t float_bytes = bytes_of(Dtype::float32);

int64_t numbers_in(const std::vector<StoredBlock>& blocks) {
  int64_t numbers = 0;
  for (const StoredBlock& block : blocks) numbers += block.rows.size * block.columns.size;
  return numbers;
}

int64_t parameters_of(const Architecture& model, const Shard& shard) {
  return numbers_in(all_blocks(weight_layout(model, shard)));
}

// It is unset if the blocks do not stay packed.
std::optional<PackedFormat> format_in_memory(const Architecture& model, const WeightSource& source) {
  std::vector<PackedFormat> formats;
  for (const StoredBlock& block : source) {
    const std::optional<PackedFormat> format = model.format_of ? model.format_of(block) : std::nullopt;
    if (!format) return std::nullopt;
    formats.push_back(*format);
  }
  return common_format(formats);
}

// `bytes_each` is for the weights that are not packed.
int64_t weight_bytes_of(const Architecture& model, const Shard& shard, int64_t bytes_each) {
  int64_t bytes = 0;
  for (const WeightSource& source : all_sources(weight_layout(model, shard))) {
    const int64_t numbers = numbers_in(source);
    const std::optional<PackedFormat> format = format_in_memory(model, source);
    bytes += format ? std::llround(static_cast<double>(numbers) * format->bytes_per_weight())
                    : numbers * bytes_each;
  }
  return bytes;
}

int64_t work_per_token(const Architecture& model, const Shard& shard, int64_t operand_bytes, bool is_gpu) {
  const int64_t query_width = shard.heads.size * model.head_dim;
  const int64_t key_width = shard.kv_heads.size * model.head_dim;
  // A GPU holds a query and its output once for each KV segment that the query sees, typically three.
  const int64_t query_copies = is_gpu ? 7 : 1;
  const int64_t attention =
      (query_width + 2 * key_width) * float_bytes + query_copies * query_width * operand_bytes;
  // One more is the gate's output on a GPU, and on a CPU the copy that a product makes of its input.
  const int64_t mlp_copies = model.gated_mlp ? 3 : 2;
  int64_t mlp = 0;
  for (int index = 0; index < model.layers; ++index) {
    const LayerSpec& layer = model.layer_specs[index];
    const int64_t of_one = mlp_copies * shard.mlps[index].size * operand_bytes;
    // Each chosen expert's output waits for the others. The router has a few numbers for every expert.
    const int64_t mixing =
        layer.experts ? layer.experts->active * model.hidden + 3 * layer.experts->count : 0;
    mlp = std::max(mlp, layer.active_mlps() * of_one + mixing * float_bytes);
  }
  const int64_t stream_branch_and_input = model.hidden * (2 * float_bytes + operand_bytes);
  return stream_branch_and_input + std::max(attention, mlp);
}

}  // namespace

WeightCounts count_weights(const Architecture& model) {
  Architecture in_use = model;
  int64_t unused_router_rows = 0;
  for (LayerSpec& layer : in_use.layer_specs) {
    unused_router_rows += layer.all_mlps() - layer.active_mlps();
    if (layer.experts) layer.experts->count = layer.experts->active;
  }
  const Shard whole = shard_of(model, 0, 1);
  return {parameters_of(model, whole),
          parameters_of(in_use, whole) + unused_router_rows * (model.hidden + (model.mlp_bias ? 1 : 0))};
}

std::optional<PackedFormat> format_of_mlps(const Architecture& model) {
  if (!model.format_of) return std::nullopt;
  return format_in_memory(model, weight_layout(model, shard_of(model, 0, 1)).layers.back().mlp.in.weight);
}

Footprint largest_footprint(const Architecture& model, int ranks, Dtype dtype, bool is_gpu) {
  // A CPU computes in float32, and keeps bfloat16 weights as they are.
  const int64_t operand_bytes = is_gpu ? bytes_of(dtype) : float_bytes;
  const int64_t weight_bytes = bytes_of(!is_gpu && model.is_stored_in_bfloat16 ? Dtype::bfloat16 : dtype);
  Footprint largest{.is_gpu = is_gpu,
                    .logits_per_row = 2 * float_bytes * model.vocabulary,
                    .per_vector = float_bytes * model.hidden};
  for (int rank = 0; rank < ranks; ++rank) {
    const Shard shard = shard_of(model, rank, ranks);
    const int64_t keys = 2 * shard.kv_heads.size * model.head_dim * model.layers * operand_bytes;
    largest.weights = std::max(largest.weights, weight_bytes_of(model, shard, weight_bytes));
    largest.keys_per_token = std::max(largest.keys_per_token, keys);
    largest.work_per_token =
        std::max(largest.work_per_token, work_per_token(model, shard, operand_bytes, is_gpu));
  }
  return largest;
}

int64_t bytes_for_gradients(const Architecture& model, const Footprint& footprint, int64_t tokens,
                            int64_t longest_text) {
  // These are the tensors that autograd keeps of one token.
  int64_t kept = 0;
  for (const LayerSpec& layer : model.layer_specs) {
    const int64_t streams = (12 + (layer.experts ? 2 * layer.experts->active : 0)) * int64_t{model.hidden};
    const int64_t mlp = 4 * int64_t{layer.active_mlps()} * layer.mlp_width;
    const int64_t attention_weights = (model.score_cap ? 2 : 1) * model.heads * longest_text;
    kept += streams + mlp + attention_weights;
  }
  // A CPU also keeps every matrix a second time, packed for the products of the way back.
  const int64_t transposes = footprint.is_gpu ? 0 : footprint.weights;
  return transposes + tokens * kept * float_bytes;
}

}  // namespace patchsweep::arch
