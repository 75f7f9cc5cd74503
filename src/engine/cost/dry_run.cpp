#include "src/engine/cost/dry_run.h"

#include <numeric>

#include "src/model/gradients/packed_texts.h"

namespace patchsweep::engine {

namespace {

class CountingModel final : public model::Model {
 public:
  CountingModel(const arch::Architecture& model, Demand& demand)
      : real_(model), shown_(model), demand_(demand) {
    shown_.hidden = 1;
    shown_.head_dim = 1;
    for (arch::LayerSpec& layer : shown_.layer_specs) {
      if (layer.own_heads) layer.own_heads->dim = 1;
    }
  }

  void guarded(const std::function<void()>& body) override { body(); }
  const arch::Architecture& architecture() const override { return shown_; }
  void reserve_slots(int64_t) override {}
  void reserve_vectors(int64_t) override {}
  void reserve_recurrence(const model::RecurrentRoom& room) override { records_ = room.records; }
  void forget_slots(model::KvSpan) override {}
  int64_t free_records() const override { return records_; }
  void release_memory() override {}
  void move_keys(std::span<const model::KvMove>) override {}
  void write_vectors(const std::vector<model::VectorId>&, const std::vector<float>&) override {}

  std::vector<float> read_vectors(const std::vector<model::VectorId>& vectors) override {
    return std::vector<float>(vectors.size());
  }

  void forward(std::vector<model::Sequence> sequences, model::Phase phase) override {
    const model::Batch batch(std::move(sequences), 2 * real_.layers, phase);
    for (const model::Batch::Stage& stage : batch.stages) work_done_ += stage.computed_rows;
    if (phase == model::Phase::decode) return demand_.writing.add_pass(batch, real_);
    demand_.reading.add_pass(batch, real_);
    demand_.tokens_read += static_cast<double>(batch.rows());
  }

  std::vector<float> log_probabilities(std::span<const model::NextToken> wanted,
                                       int64_t rows_at_once) override {
    add_logits(wanted, rows_at_once, demand_.reading);
    return std::vector<float>(wanted.size());
  }

  std::vector<model::LikelyToken> likeliest_tokens(std::span<const model::VectorId> states, int count,
                                                   int64_t rows_at_once) override {
    add_logits(std::ssize(states), rows_at_once, demand_.reading);
    return std::vector<model::LikelyToken>(states.size() * count);
  }

  std::vector<model::TokenDivergence> divergences(std::span<const model::StatePair> pairs,
                                                  int64_t rows_at_once) override {
    add_logits(2 * std::ssize(pairs), std::max<int64_t>(1, rows_at_once / 2), demand_.reading);
    return std::vector<model::TokenDivergence>(pairs.size());
  }

  std::vector<TokenId> sample(std::span<const model::Draw> draws, const Sampling&,
                              int64_t rows_at_once) override {
    add_logits(draws, rows_at_once, demand_.writing);
    demand_.tokens_written += static_cast<double>(draws.size());
    std::vector<TokenId> tokens(draws.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    return tokens;
  }

  std::vector<double> estimate_effects(const model::Screening& screening) override {
    model::PackedTexts texts;
    for (const Tokens& answer : screening.answers) texts.add(screening.prompt, answer);
    int lowest_layer = real_.layers;
    for (const std::vector<model::Edit>& cell : screening.cells)
      lowest_layer = std::min(lowest_layer, cell.front().at.stage / 2);
    add_plain_pass(texts, 1, real_.layers - lowest_layer);
    return std::vector<double>(screening.cells.size());
  }

  model::Trained train(const model::Training& training, const std::function<void(double)>&) override {
    for (const model::Lesson& lesson : training.lessons) {
      model::PackedTexts unedited;
      model::PackedTexts edited;
      for (const auto& [versions, share] : lesson.cases) {
        for (const model::Lesson::Version& version : versions) {
          edited.add(version.prompt);
          if (!share) unedited.add(version.prompt);
        }
      }
      unedited.add(lesson.passage);
      edited.add(lesson.passage);
      add_plain_pass(unedited, std::ssize(lesson.passage), 0);
      add_plain_pass(edited, std::ssize(lesson.passage), real_.layers - training.layers.front());
    }
    return {};
  }

  int64_t work_done() const override { return work_done_; }

 private:
  // The way back goes through so many layers, and takes as many products as the way there.
  void add_plain_pass(const model::PackedTexts& texts, int64_t logit_rows, int layers_back) {
    std::vector<model::Sequence> sequences;
    sequences.reserve(texts.texts.size());
    for (const auto& [tokens, rows, shared] : texts.texts)
      sequences.push_back(
          {.own = {0, static_cast<int32_t>(shared)}, .tokens = {tokens.begin() + shared, tokens.end()}});
    Work pass;
    pass.add_pass(model::Batch(std::move(sequences), 2 * real_.layers, model::Phase::prefill), real_);
    // Its element-wise steps and its attention are libtorch's own, and are not fused.
    constexpr double unfused = 8;
    pass.rows *= unfused;
    pass.attention *= unfused;
    pass.stages *= unfused;
    demand_.reading.add(pass, 1 + static_cast<double>(layers_back) / real_.layers);
    for (int way = 0; way < (layers_back > 0 ? 2 : 1); ++way)
      add_logits(logit_rows, logit_rows, demand_.reading);
    demand_.tokens_read += static_cast<double>(texts.tokens.size());
  }

  template <class Entry>
  void add_logits(std::span<const Entry> entries, int64_t rows_at_once, Work& work) const {
    int64_t states = 0;
    for (size_t i = 0; i < entries.size(); ++i)
      states += i == 0 || entries[i].state != entries[i - 1].state ? 1 : 0;
    add_logits(states, rows_at_once, work);
  }

  void add_logits(int64_t states, int64_t rows_at_once, Work& work) const {
    for (; states > 0; states -= rows_at_once)
      work.add_product(int64_t{real_.vocabulary} * real_.hidden, std::min(states, rows_at_once));
  }

  arch::Architecture real_;
  arch::Architecture shown_;  // with vectors of one number, so that the engine spends no time on their values
  Demand& demand_;
  int64_t records_ = 0;
  int64_t work_done_ = 0;
};

}  // namespace

void Demand::add(const Demand& other, double times) {
  reading.add(other.reading, times);
  writing.add(other.writing, times);
  tokens_read += times * other.tokens_read;
  tokens_written += times * other.tokens_written;
}

Engine make_dry_engine(const arch::Architecture& model, const arch::Footprint& footprint, Demand& demand) {
  return {std::make_unique<CountingModel>(model, demand), footprint};
}

}  // namespace patchsweep::engine
