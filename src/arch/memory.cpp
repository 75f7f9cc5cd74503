#include "src/arch/memory.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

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

// A tensor may be read in several blocks, or twice. The number that scales a layer's stream is not trained.
int64_t parameters_of(const Architecture& model) {
  std::map<std::string, int64_t> sizes;
  for (const StoredBlock& block : all_blocks(weight_layout(model, shard_of(model, 0, 1))))
    sizes[block.name] = std::reduce(block.shape.begin(), block.shape.end(), int64_t{1}, std::multiplies());
  int64_t parameters = model.scales_stream ? -model.layers : 0;
  for (const auto& [name, size] : sizes) parameters += size;
  return parameters;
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

int64_t work_of_heads(const Architecture& model, const Shard& shard, int layer, int64_t operand_bytes,
                      bool is_gpu) {
  const HeadShard& own = shard.heads[layer];
  if (model.layer_specs[layer].is_recurrent)
    return RecurrentShape(model, own).record_width() * operand_bytes +
           own.width() * (2 * float_bytes + operand_bytes);
  // A GPU holds a query and its output once for each KV segment that the query sees, typically three.
  const int64_t query_copies = is_gpu ? 7 : 1;
  const int64_t gates = model.gates_heads ? own.width() : 0;
  return (own.qkv_width() + gates) * float_bytes + query_copies * own.width() * operand_bytes;
}

int64_t work_per_token(const Architecture& model, const Shard& shard, int64_t operand_bytes, bool is_gpu) {
  // One more is the gate's output on a GPU, and on a CPU the copy that a product makes of its input.
  const int64_t mlp_copies = model.gated_mlp ? 3 : 2;
  int64_t largest = 0;
  for (int index = 0; index < model.layers; ++index) {
    const LayerSpec& layer = model.layer_specs[index];
    const int64_t width = layer.active_mlps() * shard.mlps[index].size + shard.shared_mlps[index].size;
    // Each chosen expert's output waits for the others. The router has a few numbers for every expert.
    const int64_t mixing =
        layer.experts ? layer.experts->active * model.hidden + 3 * layer.experts->count : 0;
    largest = std::max({largest, mlp_copies * width * operand_bytes + mixing * float_bytes,
                        work_of_heads(model, shard, index, operand_bytes, is_gpu)});
  }
  const int64_t stream_branch_and_input = model.hidden * (2 * float_bytes + operand_bytes);
  const int64_t layer_inputs = 2 * float_bytes * model.layers * model.layer_input_width;
  return stream_branch_and_input + layer_inputs + largest;
}

// What the layers keep of the tokens that they have read.
Footprint remembered(const Architecture& model, const Shard& shard, int64_t operand_bytes) {
  Footprint kept;
  for (int layer = 0; layer < model.layers; ++layer) {
    const HeadShard& own = shard.heads[layer];
    if (model.layer_specs[layer].is_recurrent) {
      kept.per_record += RecurrentShape(model, own).record_width() * operand_bytes;
      kept.per_state += RecurrentShape(model, own).state_size() * float_bytes;
    } else {
      kept.keys_per_token += 2 * own.made_kv_heads() * own.dim * operand_bytes;
    }
  }
  // Slots are counted even if no layer has keys.
  kept.keys_per_token = std::max<int64_t>(1, kept.keys_per_token);
  return kept;
}

}  // namespace

WeightCounts count_weights(const Architecture& model) {
  Architecture in_use = model;
  int64_t unused_router_rows = 0;
  for (LayerSpec& layer : in_use.layer_specs) {
    unused_router_rows += layer.all_mlps() - layer.active_mlps();
    if (layer.experts) layer.experts->count = layer.experts->active;
  }
  const bool has_number_of_its_own = model.mlp_bias || model.norms_experts_apart;
  return {parameters_of(model),
          parameters_of(in_use) + unused_router_rows * (model.hidden + (has_number_of_its_own ? 1 : 0))};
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
    const Footprint kept = remembered(model, shard, operand_bytes);
    largest.weights = std::max(largest.weights, weight_bytes_of(model, shard, weight_bytes));
    largest.keys_per_token = std::max(largest.keys_per_token, kept.keys_per_token);
    largest.per_record = std::max(largest.per_record, kept.per_record);
    largest.per_state = std::max(largest.per_state, kept.per_state);
    largest.work_per_token =
        std::max(largest.work_per_token, work_per_token(model, shard, operand_bytes, is_gpu));
  }
  return largest;
}

int64_t bytes_for_gradients(const Architecture& model, const Footprint& footprint, int64_t tokens,
                            int64_t longest_text) {
  // These are the tensors that autograd keeps of one token.
  int64_t kept = 0;
  for (int index = 0; index < model.layers; ++index) {
    const LayerSpec& layer = model.layer_specs[index];
    const Heads heads = model.heads_of(index);
    const int64_t streams = (12 + (layer.experts ? 2 * layer.experts->active : 0)) * int64_t{model.hidden};
    const int64_t mlp = 4 * int64_t{layer.active_width()};
    const int64_t tables = layer.is_recurrent ? 7
                           : model.score_cap  ? 2
                                              : 1;  // with a number for each pair of tokens
    const int64_t recurrence = layer.is_recurrent ? int64_t{20} * heads.count * heads.dim : 0;
    kept += streams + mlp + tables * heads.count * longest_text + recurrence;
  }
  // A CPU also keeps every matrix a second time, packed for the products of the way back.
  const int64_t transposes = footprint.is_gpu ? 0 : footprint.weights;
  return transposes + tokens * kept * float_bytes;
}

}  // namespace patchsweep::arch
