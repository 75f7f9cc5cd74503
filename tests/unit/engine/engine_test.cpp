#include "src/engine/engine.h"

#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "src/arch/config.h"
#include "src/io/json.h"
#include "tests/support/thread_group.h"

namespace patchsweep {
namespace {

constexpr int layers = 6;
constexpr int stages = 2 * layers;
constexpr int length = 30;

Prompt prompt_ending_in(TokenId last, std::vector<int> cuts = {}) {
  Prompt prompt{Tokens(length), std::move(cuts)};
  std::iota(prompt.tokens.begin(), prompt.tokens.end(), 0);
  prompt.tokens.back() = last;
  return prompt;
}

Patch patch_at(int layer, int position) {
  return {.site = Site::resid,
          .layers = {layer},
          .positions = {position},
          .scale = 3,
          .source = std::make_shared<const Source>(Source{.added = {{{9, 8}}}})};
}

Architecture small_llama() {
  return parse_architecture({{"model_type", "llama"},
                             {"num_hidden_layers", layers},
                             {"hidden_size", 32},
                             {"num_attention_heads", 4},
                             {"intermediate_size", 48},
                             {"vocab_size", 300}});
}

// The tests count work in tokens times stages, which no machine's speed can change.
class EngineTest : public testing::Test {
 protected:
  int64_t work_of(const std::function<void()>& body) {
    const int64_t before = engine.work_done();
    body();
    return engine.work_done() - before;
  }

  SingleRank group;
  Engine engine = Engine::with_random_weights(small_llama(), {}, group);
};

TEST_F(EngineTest, ACellComputesOnlyWhatIsAboveAndAfterItsPatch) {
  ScoreTask task{.prompt = prompt_ending_in(1), .answers = {{5}}, .patches = {patch_at(0, 0)}};
  engine.score(task);
  task.patches = {patch_at(3, 20)};
  // Layers 4 and 5 are four stages, of which the last needs one token.
  EXPECT_EQ(work_of([&] { engine.score(task); }), 3 * (length - 20) + 1);
}

TEST_F(EngineTest, PromptsShareTheirCommonStart) {
  const auto task = [](TokenId last) {
    return ScoreTask{.prompt = prompt_ending_in(last, {24}), .answers = {{5}}, .first_patched = length};
  };
  engine.score(task(1));
  EXPECT_EQ(work_of([&] { engine.score(task(2)); }), (stages - 1) * (length - 24) + 1);
}

TEST_F(EngineTest, WhatIsCachedChangesNoBit) {
  const ScoreTask task{.prompt = prompt_ending_in(1, {16}),
                       .answers = {{5, 6}},
                       .patches = {patch_at(1, 20)},
                       .first_patched = 20};
  const Scores cold = engine.score(task);
  engine.forget();
  engine.score({.prompt = prompt_ending_in(2, {16}),
                .answers = {{7}},
                .patches = {patch_at(0, 3), patch_at(1, 17)},
                .first_patched = 3});
  for (int time = 0; time < 2; ++time) {
    const Scores warm = engine.score(task);
    EXPECT_EQ(warm.clean, cold.clean);
    EXPECT_EQ(warm.patched, cold.patched);
  }
  EXPECT_NE(cold.patched[0], cold.clean);
}

TEST_F(EngineTest, SamplesShareTheirPromptAndLeaveWhenTheyEnd) {
  const std::vector<GenerateTask> tasks{{.prompt = prompt_ending_in(1), .samples = 50}};
  GenerateOptions options{.max_tokens = 40, .end_tokens = Tokens(60)};
  std::iota(options.end_tokens.begin(), options.end_tokens.end(), 0);
  std::vector<Sample> samples;
  const int64_t work = work_of([&] { samples = engine.generate(tasks, options); });
  std::set<Tokens> starts;
  for (const Sample& sample : samples) {
    ASSERT_EQ(sample.finish, Finish::eos);
    for (auto end = sample.tokens.begin(); end != sample.tokens.end();)
      starts.emplace(sample.tokens.begin(), ++end);
  }
  EXPECT_GT(starts.size(), 50U);
  EXPECT_EQ(work, stages * (length + std::ssize(starts)));
}

TEST_F(EngineTest, ASampleDoesNotDependOnItsBatch) {
  const GenerateOptions options{.sampling = {.temperature = 0.3}, .max_tokens = 12};
  const GenerateTask all{.prompt = prompt_ending_in(1), .patch = patch_at(2, 28), .samples = 24};
  const std::vector<Sample> together =
      engine.generate(std::vector<GenerateTask>{{.prompt = prompt_ending_in(2), .samples = 3}, all}, options);
  for (int sample = 0; sample < all.samples; ++sample) {
    const GenerateTask alone{.prompt = all.prompt, .patch = all.patch, .first_sample = sample};
    EXPECT_EQ(engine.generate(std::vector{alone}, options).at(0).tokens, together.at(3 + sample).tokens);
  }
}

// Its sums of activations and logits come out wrong, as if by rounding but far more.
class SloppyRank final : public ThreadGroup {
 public:
  using ThreadGroup::ThreadGroup;

  void sum(void* numbers, int64_t count, Dtype dtype) override {
    ThreadGroup::sum(numbers, count, dtype);
    if (rank() == 0 || count < small_llama().hidden) return;
    for (int64_t i = 0; i < count; i += 2) static_cast<float*>(numbers)[i] += 0.5F;
  }
};

TEST(TensorParallel, RanksWhoseFloatsDifferStillSampleTheSameTokens) {
  const auto replies = on_threads(2, [](ThreadGroup::Meeting& meeting, int rank) {
    SloppyRank group(meeting, rank);
    const std::vector<GenerateTask> tasks{{.prompt = prompt_ending_in(1), .samples = 20}};
    std::vector<Tokens> own;
    for (const Sample& sample :
         Engine::with_random_weights(small_llama(), {}, group).generate(tasks, {.max_tokens = 10}))
      own.push_back(sample.tokens);
    return own;
  });
  EXPECT_EQ(replies[0], replies[1]);
  EXPECT_EQ(std::set(replies[0].begin(), replies[0].end()).size(), 20U);
}

}  // namespace
}  // namespace patchsweep
