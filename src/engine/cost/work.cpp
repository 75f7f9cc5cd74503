#include "src/engine/cost/work.h"

#include <algorithm>
#include <cmath>

#include "src/model/backends/cuda/attention_kernels.h"

namespace patchsweep::engine {

namespace {

// The keys that a sequence's tokens see, summed over the tokens. A window of 0 hides none.
int64_t pairs_in(const model::Sequence& sequence, int64_t window) {
  const int64_t before = sequence.first_position();
  const int64_t tokens = sequence.size();
  const int64_t unhindered = window == 0 ? tokens : std::clamp<int64_t>(window - before, 0, tokens);
  return unhindered * before + unhindered * (unhindered + 1) / 2 + (tokens - unhindered) * window;
}

// Sequences that share a KV segment are neighbours in a batch.
int64_t keys_beyond(const model::Sequence& sequence, const model::Sequence* previous) {
  int64_t keys = sequence.own.length + sequence.size();
  for (size_t depth = 0; depth < sequence.prefix.size(); ++depth) {
    const bool is_shared = previous != nullptr && depth < previous->prefix.size() &&
                           previous->prefix[depth].slot == sequence.prefix[depth].slot;
    if (!is_shared) keys += sequence.prefix[depth].length;
  }
  return keys;
}

// Of some sequences in one layer.
struct AttentionCount {
  int64_t pairs = 0;
  int64_t keys = 0;

  void add(const model::Sequence& sequence, int64_t new_keys, int64_t window) {
    pairs += pairs_in(sequence, window);
    keys += window == 0 ? new_keys : std::min(new_keys, window + sequence.size());
  }
};

}  // namespace

int64_t attention_weights(const arch::Architecture& model, int layer) {
  const arch::LayerSpec& spec = model.layer_specs[layer];
  const arch::Heads heads = model.heads_of(layer);
  const int64_t width = int64_t{heads.count} * heads.dim;
  const int64_t key_dim = spec.is_recurrent ? model.recurrent_key_dim : spec.keys_from ? 0 : heads.dim;
  // The queries or the values, the output projection and any gates are all as wide as the heads together.
  return model.hidden * ((model.gates_heads ? 3 : 2) * width + 2 * key_dim * heads.kv_count);
}

int64_t mlp_weights(const arch::Architecture& model, const arch::LayerSpec& layer) {
  return int64_t{model.gated_mlp ? 3 : 2} * model.hidden * layer.mlp_width;
}

double touched_experts(const arch::Experts& experts, int64_t rows) {
  const double passed_over = 1 - static_cast<double>(experts.active) / experts.count;
  return experts.count * (1 - std::pow(passed_over, rows));
}

void Work::add(const Work& other, double times) {
  for (size_t size = 0; size < weights.size(); ++size) weights[size] += times * other.weights[size];
  further_products += times * other.further_products;
  expert_products += times * other.expert_products;
  attention += times * other.attention;
  decode_attention += times * other.decode_attention;
  unaided += times * other.unaided;
  rows += times * other.rows;
  keys += times * other.keys;
  stages += times * other.stages;
  summed += times * other.summed;
}

void Work::add_product(int64_t matrix_weights, int64_t batch_rows) {
  const auto count = static_cast<double>(matrix_weights);
  if (batch_rows == 0) return;
  if (batch_rows >= product_rows.back()) {
    weights.back() += count;
    further_products += count * static_cast<double>(batch_rows - product_rows.back());
    return;
  }
  const size_t upper = std::ranges::upper_bound(product_rows, batch_rows) - product_rows.begin();
  const double share = static_cast<double>(batch_rows - product_rows[upper - 1]) /
                       static_cast<double>(product_rows[upper] - product_rows[upper - 1]);
  weights[upper - 1] += count * (1 - share);
  weights[upper] += count * share;
}

// Only the touched experts are read, and they share the rows' choices out between them.
void Work::add_mlp(const arch::Architecture& model, const arch::LayerSpec& layer, int64_t batch_rows) {
  const int64_t each = mlp_weights(model, layer);
  add_product(int64_t{3} * model.hidden * (layer.shared_width + model.layer_input_width), batch_rows);
  if (!layer.experts) return add_product(each, batch_rows);
  add_product(int64_t{layer.experts->count} * model.hidden, batch_rows);
  const int64_t choices = batch_rows * layer.experts->active;
  const int64_t touched = std::llround(touched_experts(*layer.experts, batch_rows));
  const int64_t busier = choices % touched;  // the experts that get one row more than the rest
  add_product(busier * each, choices / touched + 1);
  add_product((touched - busier) * each, choices / touched);
  expert_products += static_cast<double>(choices) * static_cast<double>(each);
}

void Work::add_pass(const model::Batch& batch, const arch::Architecture& model) {
  AttentionCount whole;
  AttentionCount sliding;
  int64_t joined = 0;  // sequences; each stage has those of the stage below, and perhaps more
  for (int stage = 0; stage < std::ssize(batch.stages); ++stage) {
    const model::Batch::Stage& own = batch.stages[stage];
    if (own.computed_rows == 0) continue;
    const bool is_mlp = stage % 2 == 1;
    if (is_mlp) {
      add_mlp(model, model.layer_specs[stage / 2], own.computed_rows);
    } else {
      add_product(attention_weights(model, stage / 2), own.computed_rows);
    }
    stages += 1;
    rows += static_cast<double>(own.computed_rows);
    summed += static_cast<double>(own.computed_rows * model.hidden);
    if (is_mlp) continue;
    const arch::Heads heads = model.heads_of(stage / 2);
    if (model.layer_specs[stage / 2].is_recurrent) {
      // A step multiplies each number of a state four times. In a decode step it also reads and writes it, as
      // float32.
      const double state = static_cast<double>(heads.count) * heads.dim * model.recurrent_key_dim;
      unaided += 4 * state * static_cast<double>(own.computed_rows);
      if (batch.phase == model::Phase::decode) keys += 4 * state * static_cast<double>(own.computed_rows);
      continue;
    }

    for (; joined < own.computed_sequences; ++joined) {
      const model::Sequence& sequence = batch.sequences[joined];
      const int64_t new_keys = keys_beyond(sequence, joined == 0 ? nullptr : &batch.sequences[joined - 1]);
      whole.add(sequence, new_keys, 0);
      sliding.add(sequence, new_keys, model.window);
    }
    const AttentionCount& count = model.window_of(stage / 2) == 0 ? whole : sliding;
    const double multiplications = 2 * static_cast<double>(count.pairs) * heads.count * heads.dim;
    const bool is_aided = heads.dim <= model::cuda::largest_usual_head;
    (is_aided ? attention : unaided) += multiplications;
    if (is_aided && batch.phase == model::Phase::decode) decode_attention += multiplications;
    keys += 2 * static_cast<double>(count.keys) * heads.kv_count * heads.dim;
  }
}

double Speed::seconds_for(const Work& work) const {
  const Work& each = seconds_for_one;
  double seconds = work.further_products * each.further_products +
                   work.expert_products * each.expert_products + work.attention * each.attention +
                   work.decode_attention * each.decode_attention + work.unaided * each.unaided +
                   work.rows * each.rows + work.keys * each.keys + work.stages * each.stages +
                   work.summed * each.summed;
  for (size_t size = 0; size < work.weights.size(); ++size)
    seconds += work.weights[size] * each.weights[size];
  return seconds;
}

}  // namespace patchsweep::engine
