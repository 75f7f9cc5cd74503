#include "src/engine/cost/cpu_speed.h"

#include <algorithm>

#include "src/arch/memory.h"
#include "src/arch/random_weights.h"
#include "src/arch/shard.h"
#include "src/base/clock.h"
#include "src/base/rounding.h"
#include "src/engine/checks/start_up.h"

namespace patchsweep::engine {

namespace {

constexpr int32_t timed_keys = 4096;

// Some layers of a small model, or one rank's share of one layer of a large one. It has enough weights not to
// fit a cache, and few enough to be quick.
struct TimedPart {
  arch::Architecture loaded;
  int ranks = 1;
  arch::Architecture computed;  // with the widths of that share

  TimedPart(const arch::Architecture& model, int threads) : loaded(model) {
    const int64_t wanted = int64_t{24'000'000} * std::min(threads, 6);
    // One MLP as wide as a token's experts together stands for them, and the usual heads stand for all.
    const arch::LayerSpec dense{.mlp_width = model.layer_specs.back().active_width()};
    loaded.layer_specs = {dense};
    loaded.layer_input_width = 0;
    const int64_t in_layer = attention_weights(loaded, 0) + mlp_weights(model, dense);
    loaded.layers = static_cast<int>(std::clamp<int64_t>(wanted / in_layer, 1, model.layers));
    loaded.layer_specs.assign(loaded.layers, dense);
    if (model.format_of) {
      loaded.format_of = [format = arch::format_of_mlps(model)](const arch::StoredBlock& block) {
        return block.is_projection ? format : std::nullopt;
      };
    }
    loaded.vocabulary = 1024;
    loaded.context = 2 * timed_keys;
    ranks = static_cast<int>(std::min<int64_t>(parts_of(in_layer, wanted), arch::largest_group(loaded)));

    const arch::Shard shard = arch::shard_of(loaded, 0, ranks);
    computed = loaded;
    computed.heads = static_cast<int>(shard.heads[0].heads.size);
    computed.kv_heads = static_cast<int>(shard.heads[0].kv_heads.size);
    computed.layer_specs.assign(loaded.layers, {.mlp_width = static_cast<int>(shard.mlps[0].size)});
  }
};

struct TimedPass {
  std::vector<model::Sequence> sequences;
  model::Phase phase = model::Phase::decode;
  std::vector<double> seconds;  // of each time that it ran

  Work work(const arch::Architecture& model) const {
    Work counted;
    counted.add_pass(model::Batch(sequences, 2 * model.layers, phase), model);
    return counted;
  }

  // Of an even number of times, the faster of the middle two, since disturbances only slow a pass down.
  double median_seconds() {
    std::ranges::sort(seconds);
    return seconds[(seconds.size() - 1) / 2];
  }
};

// Each row sees so many keys of its own, the new one among them.
TimedPass decode_step(int64_t rows, int32_t keys) {
  TimedPass pass;
  pass.sequences.reserve(rows);
  for (int32_t row = 0; row < rows; ++row)
    pass.sequences.push_back({.own = {row * keys, keys - 1}, .tokens = {row % 8}});
  return pass;
}

TimedPass prefill_after(int32_t keys, int32_t tokens) {
  return {.sequences = {{.prefix = {{0, keys}}, .own = {keys, 0}, .tokens = Tokens(tokens, 1)}},
          .phase = model::Phase::prefill};
}

// Memory that was never written could hold numbers that are slow to compute with.
void fill_pool(model::Model& model) {
  constexpr int32_t first_keys = 16;
  model.reserve_slots(timed_keys);
  model.reserve_vectors(1);
  model.forward(decode_step(first_keys, 1).sequences, model::Phase::decode);
  for (int32_t filled = first_keys; filled < timed_keys; filled *= 2) {
    const model::KvMove doubling{{0, filled}, filled};
    model.move_keys({&doubling, 1});
  }
}

// In rounds, so that a slow moment spoils one time of several passes and not all times of one.
void time_passes(model::Model& model, std::vector<TimedPass>& passes) {
  constexpr int fewest_rounds = 2;
  constexpr int most_rounds = 7;
  constexpr double enough_seconds = 1.2;
  const double start = thread_seconds();
  for (int round = 0; round < most_rounds; ++round) {
    if (round >= fewest_rounds && thread_seconds() - start > enough_seconds) return;
    for (TimedPass& pass : passes) {
      const double before = thread_seconds();
      model.forward(pass.sequences, pass.phase);
      pass.seconds.push_back(thread_seconds() - before);
    }
  }
}

}  // namespace

// There is a pass for each term of the work, and a term's time is what the earlier terms leave unexplained of
// its pass. The steps between the products, such as norms, thus count as part of the products.
MeasuredSpeed measure_cpu_speed(const arch::Architecture& model, Dtype dtype, int threads) {
  const Clock::time_point wall_start = Clock::now();
  const double start = thread_seconds();
  const TimedPart part(model, threads);
  std::vector<TimedPass> passes;
  passes.reserve(product_rows.size() + 2);
  for (const int64_t rows : product_rows) passes.push_back(decode_step(rows, 1));
  TimedPass& shared_keys = passes.emplace_back(prefill_after(timed_keys / 2, 64));
  TimedPass& own_keys = passes.emplace_back(decode_step(16, timed_keys / 16));

  SingleRank group(0, part.ranks);
  const std::unique_ptr<model::Model> timed =
      model::load_model(part.loaded, arch::RandomWeights(part.loaded),
                        {.dtype = dtype, .uses_reference = asks_for_reference()}, group);
  timed->guarded([&] {
    fill_pool(*timed);
    time_passes(*timed, passes);
  });

  Speed speed;
  Work& each = speed.seconds_for_one;
  const auto unexplained = [&](TimedPass& pass) {
    return std::max(0.0, pass.median_seconds() - speed.seconds_for(pass.work(part.computed)));
  };
  for (size_t size = 0; size < product_rows.size(); ++size)
    each.weights[size] = unexplained(passes[size]) / passes[size].work(part.computed).weights[size];
  each.further_products = each.weights.back() / product_rows.back();
  each.attention = unexplained(shared_keys) / shared_keys.work(part.computed).attention;
  each.unaided = each.attention;
  each.keys = unexplained(own_keys) / own_keys.work(part.computed).keys;
  return {speed, thread_seconds() - start, seconds_since(wall_start)};
}

Speed nominal_cpu_speed() {
  constexpr double seconds_to_multiply = 2 / 100e9;  // at 100 GFLOP/s
  constexpr double seconds_to_read = 2 / 10e9;       // two bytes, at 10 GB/s
  Work each{.further_products = seconds_to_multiply,
            .attention = 2 * seconds_to_multiply,
            .unaided = 2 * seconds_to_multiply,
            .keys = 2 * seconds_to_read};
  for (size_t size = 0; size < product_rows.size(); ++size)
    each.weights[size] = std::max(seconds_to_read, seconds_to_multiply * product_rows[size]);
  return {each};
}

}  // namespace patchsweep::engine
