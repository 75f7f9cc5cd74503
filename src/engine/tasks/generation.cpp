#include "src/engine/tasks/generation.h"

#include <map>

#include "src/base/random.h"
#include "src/engine/decoder.h"
#include "src/engine/sampler.h"

namespace patchsweep {
namespace {

// A reply so far, and the samples of one task that have all drawn it.
struct Reply {
  int64_t task = 0;
  Tokens tokens;
  std::vector<int64_t> samples;  // counted from the task's first
};

int64_t most_replies(std::span<const GenerateTask> tasks, const Sampling& sampling) {
  int64_t count = 0;
  for (const GenerateTask& task : tasks) count += sampling.temperature == 0 ? 1 : task.samples;
  return count;
}

class Generation {
 public:
  Generation(Reader& reader, std::span<const GenerateTask> tasks, const GenerateOptions& options,
             bool has_fixed_shapes)
      : model_(reader.model()),
        tasks_(tasks),
        options_(options),
        // The last token is drawn but never read.
        decoder_(reader, tasks, most_replies(tasks, options.sampling), options.max_tokens - 1,
                 has_fixed_shapes) {
    for (const GenerateTask& task : tasks) {
      replies_.push_back({.task = std::ssize(replies_), .samples = consecutive(0, task.samples)});
      first_results_.push_back(std::ssize(results_));
      results_.resize(results_.size() + task.samples);
    }
  }

  std::vector<Sample> run() {
    for (advance(draw(decoder_.first_logits())); !replies_.empty();) {
      std::vector<int64_t> tokens;
      std::vector<int64_t> tasks;
      for (const Reply& reply : replies_) {
        tokens.push_back(reply.tokens.back());
        tasks.push_back(reply.task);
      }
      advance(draw(decoder_.read(std::move(tokens), std::move(tasks))));
    }
    return std::move(results_);
  }

 private:
  // A token for each sample of each reply, in order.
  std::vector<int64_t> draw(const Tensor& logits) const {
    std::vector<int64_t> rows;
    std::vector<double> uniforms;
    for (int64_t row = 0; row < std::ssize(replies_); ++row) {
      const auto& [task, tokens, samples] = replies_[row];
      for (const int64_t sample : samples) {
        rows.push_back(row);
        uniforms.push_back(
            uniform(tasks_[task].stream, tasks_[task].first_sample + sample, std::ssize(tokens)));
      }
    }
    model_.wait_for_group();
    return model_.agree_on(sample_tokens(model_.kernels(), logits, rows, uniforms, options_.sampling));
  }

  void advance(const std::vector<int64_t>& tokens) {
    std::vector<std::pair<int64_t, Reply>> continued;  // each with its parent's slot
    auto drawn = tokens.begin();
    for (int64_t slot = 0; slot < std::ssize(replies_); ++slot) {
      const Reply& parent = replies_[slot];
      std::map<TokenId, std::vector<int64_t>> by_token;
      for (const int64_t sample : parent.samples) by_token[static_cast<TokenId>(*drawn++)].push_back(sample);
      for (auto& [token, samples] : by_token) {
        Reply reply{parent.task, parent.tokens, std::move(samples)};
        if (const auto finish = extend(reply.tokens, token)) {
          for (const int64_t sample : reply.samples)
            results_[first_results_[reply.task] + sample] = {reply.tokens, *finish};
        } else {
          continued.emplace_back(slot, std::move(reply));
        }
      }
    }
    reseat(std::move(continued));
  }

  std::optional<Finish> extend(Tokens& reply, TokenId token) const {
    if (token < 0) throw not_a_number();
    if (std::ranges::find(options_.end_tokens, token) != options_.end_tokens.end()) return Finish::eos;
    reply.push_back(token);
    if (options_.stops && options_.stops(reply)) return Finish::stop;
    return std::ssize(reply) == options_.max_tokens ? std::optional(Finish::length) : std::nullopt;
  }

  // Packs the replies into the first slots. A reply stays in its parent's slot if it can, so few are copied,
  // and no slot that is copied from is copied to.
  void reseat(std::vector<std::pair<int64_t, Reply>> continued) {
    replies_.assign(continued.size(), {});
    for (auto& [slot, reply] : continued) {
      if (slot < std::ssize(replies_) && replies_[slot].samples.empty()) std::swap(replies_[slot], reply);
    }
    int64_t free = 0;
    for (auto& [slot, reply] : continued) {
      if (reply.samples.empty()) continue;
      while (!replies_[free].samples.empty()) ++free;
      decoder_.copy_slot(slot, free);
      replies_[free] = std::move(reply);
    }
  }

  const Transformer& model_;
  std::span<const GenerateTask> tasks_;
  const GenerateOptions& options_;
  Decoder decoder_;
  std::vector<Reply> replies_;  // the unfinished ones, by slot
  std::vector<Sample> results_;
  std::vector<int64_t> first_results_;  // by task
};

}  // namespace

std::vector<Sample> generate_samples(Reader& reader, std::span<const GenerateTask> tasks,
                                     const GenerateOptions& options, bool has_fixed_shapes) {
  return tasks.empty() ? std::vector<Sample>() : Generation(reader, tasks, options, has_fixed_shapes).run();
}

}  // namespace patchsweep
