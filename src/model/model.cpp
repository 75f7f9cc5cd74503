#include "src/model/model.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <c10/core/InferenceMode.h>

#include "src/model/backends/cuda/pinned_product.h"
#include "src/model/gradients/gradients.h"
#include "src/model/sampler.h"
#include "src/model/transformer.h"

namespace patchsweep::model {

namespace {

at::Device device_of(std::optional<int> gpu) {
  return gpu ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(*gpu)) : at::Device(at::kCPU);
}

std::unique_ptr<Backend> make_backend(const arch::Architecture& architecture, const ModelOptions& options,
                                      const Collective& group) {
  const bool rounds_operands = options.gpu || options.rounds_like_gpu;
  BackendSetting setting{.architecture = architecture,
                         .shard = arch::shard_of(architecture, group.rank(), group.size()),
                         .device = device_of(options.gpu),
                         .operand_type = rounds_operands ? scalar_type_of(options.dtype) : at::kFloat};
  if (options.gpu) cuda::use_gpu(*options.gpu);
  if (options.uses_reference) return make_reference_backend(std::move(setting));
  return options.gpu ? make_cuda_backend(std::move(setting))
                     : make_simd_backend(std::move(setting), options.dtype);
}

bool is_out_of_memory(const c10::Error& error) {
  const std::string_view message = error.what_without_backtrace();
  const auto says = [&](const char* words) { return message.find(words) != std::string_view::npos; };
  // Only the CUDA allocator has an exception of its own.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || says("can't allocate memory") ||
         says("out of memory") || says("CUBLAS_STATUS_ALLOC_FAILED");
}

void throw_if_broken(bool is_gpu) {
  if (!is_gpu) return;
  if (const auto fault = cuda::lasting_fault()) throw DeviceFault("its GPU has failed ({})", *fault);
}

void translate_errors(bool is_gpu, const std::function<void()>& body) {
  const c10::InferenceMode no_gradients;
  try {
    body();
  } catch (const c10::Error& error) {
    throw_if_broken(is_gpu);
    if (is_out_of_memory(error)) throw OutOfMemory("the device ran out of memory");
    throw Error("libtorch failed: {}", error.what_without_backtrace());
  } catch (const std::runtime_error&) {
    throw_if_broken(is_gpu);
    throw;
  }
}

// Entries that name at most so many states, and for each entry its state's row among them.
template <class Entry>
struct LogitBlock {
  std::span<const Entry> entries;
  std::vector<int64_t> states;
  std::vector<int64_t> rows;
};

template <class Entry>
std::vector<LogitBlock<Entry>> cut_into_blocks(std::span<const Entry> entries, int64_t most_states) {
  std::vector<LogitBlock<Entry>> blocks;
  for (size_t i = 0; i < entries.size(); ++i) {
    const bool is_new_state = i == 0 || entries[i].state != entries[i - 1].state;
    if (i == 0 || (is_new_state && std::ssize(blocks.back().states) == most_states)) blocks.emplace_back();
    LogitBlock<Entry>& block = blocks.back();
    if (is_new_state) block.states.push_back(entries[i].state);
    block.rows.push_back(std::ssize(block.states) - 1);
    block.entries = entries.subspan(i + 1 - block.rows.size(), block.rows.size());
  }
  return blocks;
}

class DeviceModel final : public Model {
 public:
  DeviceModel(const arch::Architecture& architecture, const arch::WeightStore& store,
              const ModelOptions& options, Collective& group);

  void guarded(const std::function<void()>& body) override;
  const arch::Architecture& architecture() const override;
  void reserve_slots(int64_t count) override;
  void reserve_vectors(int64_t count) override;
  void reserve_recurrence(const RecurrentRoom& room) override;
  void forget_slots(KvSpan slots) override;
  int64_t free_records() const override;
  void release_memory() override;
  void move_keys(std::span<const KvMove> moves) override;
  void write_vectors(const std::vector<VectorId>& vectors, const std::vector<float>& numbers) override;
  std::vector<float> read_vectors(const std::vector<VectorId>& vectors) override;
  void forward(std::vector<Sequence> sequences, Phase phase) override;
  std::vector<float> log_probabilities(std::span<const NextToken> wanted, int64_t rows_at_once) override;
  std::vector<LikelyToken> likeliest_tokens(std::span<const VectorId> states, int count,
                                            int64_t rows_at_once) override;
  std::vector<TokenDivergence> divergences(std::span<const StatePair> pairs, int64_t rows_at_once) override;
  std::vector<TokenId> sample(std::span<const Draw> draws, const Sampling& sampling,
                              int64_t rows_at_once) override;
  std::vector<double> estimate_effects(const Screening& screening) override;
  Trained train(const Training& training, const std::function<void(double)>& report) override;
  int64_t work_done() const override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct DeviceModel::State {
  State(const arch::Architecture& architecture, const arch::WeightStore& store, const ModelOptions& options,
        Collective& ranks)
      : group(ranks),
        backend(make_backend(architecture, options, ranks)),
        transformer(*backend, store, options.dtype, ranks) {}

  Tensor upload_ids(const std::vector<VectorId>& ids) const {
    return backend->upload(std::vector<int64_t>(ids.begin(), ids.end()));
  }

  Tensor logits_of(const std::vector<int64_t>& states) const {
    return transformer.logits(vectors.index_select(0, backend->upload(states)));
  }

  // This is the only place that waits for the device. A copy would wait for a lost rank for ever, so the
  // group waits first.
  std::vector<float> download(const Tensor& floats) const {
    group.wait(backend->stream());
    const Tensor on_host = floats.cpu();
    return {on_host.const_data_ptr<float>(), on_host.const_data_ptr<float>() + on_host.numel()};
  }

  void return_freed_memory() const {
    if (!backend->device().is_cpu()) cuda::release_cached_memory();
  }

  Collective& group;
  std::unique_ptr<Backend> backend;
  Transformer transformer;
  std::optional<KvMemory> pool;
  RecurrentMemory recurrent{*backend};
  Tensor vectors;  // [count, hidden]
  int64_t work_done = 0;
};

DeviceModel::DeviceModel(const arch::Architecture& architecture, const arch::WeightStore& store,
                         const ModelOptions& options, Collective& group) {
  translate_errors(options.gpu.has_value(), [&] {
    // The allocator may still hold the blocks of an earlier model, which would not suit this one.
    if (options.gpu) cuda::release_cached_memory();
    state_ = std::make_unique<State>(architecture, store, options, group);
  });
}

void DeviceModel::guarded(const std::function<void()>& body) {
  translate_errors(!state_->backend->device().is_cpu(), body);
}

const arch::Architecture& DeviceModel::architecture() const { return state_->backend->architecture(); }

int64_t DeviceModel::work_done() const { return state_->work_done; }

void DeviceModel::reserve_slots(int64_t count) {
  Backend& backend = *state_->backend;
  if (state_->pool && state_->pool->slots() >= count) return;
  backend.forget_recordings();
  // Two pools would not fit side by side.
  state_->pool.reset();
  state_->return_freed_memory();
  state_->pool.emplace(backend, count);
}

void DeviceModel::reserve_recurrence(const RecurrentRoom& room) { state_->recurrent.reset(room); }

void DeviceModel::forget_slots(KvSpan slots) { state_->recurrent.ledger().forget(slots); }

int64_t DeviceModel::free_records() const { return state_->recurrent.ledger().free_records(); }

void DeviceModel::reserve_vectors(int64_t count) {
  const Tensor before = state_->vectors;
  if (before.defined() && before.size(0) >= count) return;
  state_->backend->forget_recordings();
  state_->vectors = state_->backend->allocate({count, architecture().hidden}, at::kFloat);
  if (before.defined()) first_rows(state_->vectors, before.size(0)).copy_(before);
}

void DeviceModel::release_memory() {
  state_->backend->forget_recordings();
  state_->pool.reset();
  state_->recurrent.release();
  state_->vectors.reset();
}

void DeviceModel::move_keys(std::span<const KvMove> moves) {
  if (moves.empty()) return;
  state_->pool.value().move(moves);
  state_->recurrent.ledger().move(moves);
}

void DeviceModel::write_vectors(const std::vector<VectorId>& vectors, const std::vector<float>& numbers) {
  if (vectors.empty()) return;
  const Tensor rows = state_->backend->upload(numbers).view({-1, architecture().hidden});
  state_->vectors.index_copy_(0, state_->upload_ids(vectors), rows);
}

std::vector<float> DeviceModel::read_vectors(const std::vector<VectorId>& vectors) {
  if (vectors.empty()) return {};
  return state_->download(state_->vectors.index_select(0, state_->upload_ids(vectors)));
}

void DeviceModel::forward(std::vector<Sequence> sequences, Phase phase) {
  const int64_t padded_rows =
      phase == Phase::decode ? state_->backend->padded_rows(std::ssize(sequences)) : 0;
  Batch batch(std::move(sequences), 2 * architecture().layers, phase, padded_rows,
              state_->backend->shard().heads);
  for (const Batch::Stage& stage : batch.stages) state_->work_done += stage.computed_rows;
  state_->transformer.forward(batch, {state_->pool.value(), state_->recurrent, state_->vectors});
}

std::vector<float> DeviceModel::log_probabilities(std::span<const NextToken> wanted, int64_t rows_at_once) {
  if (wanted.empty()) return {};
  // A small result for each block would pin the heap between the blocks' logits, which could then not be
  // reused.
  const Tensor results = at::empty({std::ssize(wanted)}, state_->backend->floats());
  for (const auto& [entries, states, rows] : cut_into_blocks(wanted, rows_at_once)) {
    std::vector<int64_t> places(entries.size());
    for (size_t i = 0; i < entries.size(); ++i)
      places[i] = rows[i] * architecture().vocabulary + entries[i].token;
    const Tensor found = state_->logits_of(states).log_softmax(1).take(state_->backend->upload(places));
    results.narrow(0, entries.data() - wanted.data(), found.size(0)).copy_(found);
  }
  return state_->download(results);
}

std::vector<LikelyToken> DeviceModel::likeliest_tokens(std::span<const VectorId> states, int count,
                                                       int64_t rows_at_once) {
  const Tensor results = at::empty({std::ssize(states), count, 2}, state_->backend->floats());
  for (int64_t first = 0; first < std::ssize(states); first += rows_at_once) {
    const auto block = states.subspan(first, std::min(rows_at_once, std::ssize(states) - first));
    const auto [values, tokens] =
        state_->logits_of({block.begin(), block.end()}).log_softmax(1).topk(count, 1);
    const Tensor own = results.narrow(0, first, std::ssize(block));
    own.select(2, 0).copy_(tokens);
    own.select(2, 1).copy_(values);
  }
  const std::vector<float> numbers = state_->download(results);
  std::vector<LikelyToken> found(numbers.size() / 2);
  for (size_t i = 0; i < found.size(); ++i)
    found[i] = {static_cast<TokenId>(numbers[2 * i]), numbers[2 * i + 1]};
  return found;
}

std::vector<TokenDivergence> DeviceModel::divergences(std::span<const StatePair> pairs,
                                                      int64_t rows_at_once) {
  // Two distributions are held at a time.
  const int64_t pairs_at_once = std::max<int64_t>(1, rows_at_once / 2);
  const Tensor results = at::empty({std::ssize(pairs), 2}, state_->backend->floats());
  for (const auto& [entries, states, rows] : cut_into_blocks(pairs, pairs_at_once)) {
    std::vector<int64_t> clean_states(entries.size());
    std::vector<int64_t> places(entries.size());
    for (size_t i = 0; i < entries.size(); ++i) {
      clean_states[i] = entries[i].clean_state;
      places[i] = static_cast<int64_t>(i) * architecture().vocabulary + entries[i].token;
    }
    const Tensor patched =
        state_->logits_of(states).log_softmax(1).index_select(0, state_->backend->upload(rows));
    const Tensor clean = state_->logits_of(clean_states).log_softmax(1);
    const Tensor own = results.narrow(0, entries.data() - pairs.data(), std::ssize(entries));
    own.select(1, 0).copy_(patched.take(state_->backend->upload(places)));
    own.select(1, 1).copy_(patched.neg_().add_(clean).mul_(clean.exp()).sum(1));
  }
  const std::vector<float> numbers = state_->download(results);
  std::vector<TokenDivergence> found(pairs.size());
  for (size_t i = 0; i < found.size(); ++i) found[i] = {numbers[2 * i], numbers[2 * i + 1]};
  return found;
}

std::vector<TokenId> DeviceModel::sample(std::span<const Draw> draws, const Sampling& sampling,
                                         int64_t rows_at_once) {
  const Tensor tokens = at::empty({std::ssize(draws)}, state_->backend->floats());
  for (const auto& [entries, states, rows] : cut_into_blocks(draws, rows_at_once)) {
    std::vector<double> uniforms(entries.size());
    std::ranges::transform(entries, uniforms.begin(), &Draw::uniform);
    const Tensor drawn = sample_tokens(*state_->backend, state_->logits_of(states), rows, uniforms, sampling);
    tokens.narrow(0, entries.data() - draws.data(), drawn.size(0)).copy_(drawn);
  }
  // Ranks whose floats differ in the last bit must still go on alike, so all take the first rank's tokens. A
  // float holds an id exactly, since a vocabulary has at most 2^24.
  if (state_->group.rank() != 0) tokens.zero_();
  state_->transformer.sum_over_group(tokens);
  const std::vector<float> agreed = state_->download(tokens);
  return {agreed.begin(), agreed.end()};
}

std::vector<double> DeviceModel::estimate_effects(const Screening& screening) {
  state_->group.check_interrupt();
  return model::estimate_effects(state_->transformer, screening);
}

Trained DeviceModel::train(const Training& training, const std::function<void(double)>& report) {
  return train_edit(state_->transformer, training, [&](size_t steps) {
    state_->group.check_interrupt();
    report(static_cast<double>(steps) / static_cast<double>(training.lessons.size()));
  });
}

}  // namespace

std::unique_ptr<Model> load_model(const arch::Architecture& architecture, const arch::WeightStore& store,
                                  const ModelOptions& options, Collective& group) {
  return std::make_unique<DeviceModel>(architecture, store, options, group);
}

void check_products(const arch::Architecture& architecture, int gpu, const Collective& group) {
  translate_errors(true, [&] {
    cuda::use_gpu(gpu);
    const arch::Shard shard = arch::shard_of(architecture, group.rank(), group.size());
    for (const cuda::ProductShape& shape : cuda::product_shapes(architecture, shard))
      cuda::PinnedProduct::of(shape, device_of(gpu));
  });
}

bool holds_on_any_rank(bool own, std::optional<int> gpu, Collective& group) {
  if (group.size() == 1) return own;
  bool holds = false;
  translate_errors(gpu.has_value(), [&] {
    const Tensor count = at::full({1}, own ? 1 : 0, at::TensorOptions(at::kFloat).device(device_of(gpu)));
    DeviceStream stream = gpu ? cuda::current_stream() : nullptr;
    group.sum(count.mutable_data_ptr<float>(), 1, stream);
    group.wait(stream);
    holds = count.item<float>() > 0;
  });
  return holds;
}

}  // namespace patchsweep::model
