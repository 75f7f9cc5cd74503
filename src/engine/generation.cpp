#include "src/engine/generation.h"

#include <ATen/ops/cat.h>

#include <list>
#include <map>

#include "src/base/random.h"
#include "src/engine/sampler.h"

namespace patchsweep {
namespace {

// A reply so far, and the samples that have all drawn it.
struct Reply {
  Tokens tokens;
  std::vector<int64_t> samples;  // counted from the task's first
};

// The unfinished replies of one task. Reply i keeps its keys and values in slot i.
class ReplySet {
 public:
  ReplySet(const Transformer& model, const GenerateTask& task, Context prompt, const GenerateOptions& options,
           std::span<Sample> results)
      : model_(model),
        task_(task),
        options_(options),
        results_(results),
        prompt_(std::move(prompt)),
        // The last token is drawn but never read.
        slots_(
            empty_run(model, options.max_tokens - 1, {options.sampling.temperature == 0 ? 1 : task.samples})),
        replies_{{.samples = consecutive(0, task.samples)}} {}

  int64_t rows() const { return std::ssize(replies_); }

  // Appends a draw for each sample, in the order that `advance` expects.
  void list_draws(int64_t first_row, std::vector<int64_t>& rows, std::vector<double>& uniforms) const {
    for (const Reply& reply : replies_) {
      for (const int64_t sample : reply.samples) {
        rows.push_back(first_row);
        uniforms.push_back(uniform(task_.stream, task_.first_sample + sample, length_));
      }
      ++first_row;
    }
  }

  void advance(std::vector<int64_t>::const_iterator& drawn) {
    std::vector<std::pair<int64_t, Reply>> continued;  // each with its parent's slot
    for (int64_t slot = 0; slot < rows(); ++slot) {
      std::map<TokenId, std::vector<int64_t>> by_token;
      for (const int64_t sample : replies_[slot].samples)
        by_token[static_cast<TokenId>(*drawn++)].push_back(sample);
      for (auto& [token, samples] : by_token) {
        Reply reply{replies_[slot].tokens, std::move(samples)};
        if (const auto finish = extend(reply.tokens, token)) {
          for (const int64_t sample : reply.samples) results_[sample] = {reply.tokens, *finish};
        } else {
          continued.emplace_back(slot, std::move(reply));
        }
      }
    }
    reseat(std::move(continued));
    ++length_;
    if (rows() > 0) view_.emplace(model_, prompt_, consecutive(prompt_.length(), length_), 1, rows());
  }

  void list_inputs(std::vector<int64_t>& tokens, std::vector<int64_t>& positions) const {
    for (const Reply& reply : replies_) tokens.push_back(reply.tokens.back());
    positions.resize(tokens.size(), prompt_.length() + length_ - 1);
  }

  Tensor attend(int layer, const Heads& heads, int64_t first_row) const {
    const auto own = [&](const Tensor& all) { return all.narrow(0, first_row, rows()); };
    const Tensor stored = slots_.narrow(0, 0, rows()).select(1, layer).narrow(-2, 0, length_);
    const Tensor keys = stored.select(1, 0);
    const Tensor values = stored.select(1, 1);
    keys.select(2, -1).copy_(own(heads.keys).squeeze(1));
    values.select(2, -1).copy_(own(heads.values).squeeze(1));
    return view_->attend(layer, own(heads.queries), keys, values);
  }

 private:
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
      if (slot < rows() && replies_[slot].samples.empty()) std::swap(replies_[slot], reply);
    }
    const Tensor filled = slots_.narrow(-2, 0, length_);
    int64_t free = 0;
    for (auto& [slot, reply] : continued) {
      if (reply.samples.empty()) continue;
      while (!replies_[free].samples.empty()) ++free;
      filled[free].copy_(filled[slot]);
      replies_[free] = std::move(reply);
    }
  }

  const Transformer& model_;
  const GenerateTask& task_;
  const GenerateOptions& options_;
  std::span<Sample> results_;
  Context prompt_;
  Tensor slots_;  // [samples, layers, 2, kv_heads, max_tokens - 1, head_dim]
  std::vector<Reply> replies_;
  int64_t length_ = 0;  // of every reply
  std::optional<View> view_;
};

void draw_next_tokens(const Transformer& model, const Tensor& states, std::list<ReplySet>& sets,
                      const Sampling& sampling) {
  std::vector<int64_t> rows;
  std::vector<double> uniforms;
  for (const ReplySet& set : sets) set.list_draws(rows.empty() ? 0 : rows.back() + 1, rows, uniforms);
  const Tensor row_tensor = to_tensor(rows, model.device());
  const Tensor uniform_tensor = to_tensor(uniforms, model.device());
  const Tensor logits = model.logits(states);
  model.wait_for_group();
  const std::vector<int64_t> tokens =
      model.agree_on(sample_tokens(logits, row_tensor, uniform_tensor, sampling));
  auto drawn = tokens.begin();
  for (ReplySet& set : sets) set.advance(drawn);
  sets.remove_if([](const ReplySet& set) { return set.rows() == 0; });
}

Tensor read_last_tokens(const Transformer& model, const std::list<ReplySet>& sets) {
  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  for (const ReplySet& set : sets) set.list_inputs(tokens, positions);
  const Tensor places = to_tensor(positions, model.device()).unsqueeze(1);
  const auto attend = [&](int layer, const Heads& heads) {
    std::vector<Tensor> outputs;
    int64_t first_row = 0;
    for (const ReplySet& set : sets) {
      outputs.push_back(set.attend(layer, heads, first_row));
      first_row += set.rows();
    }
    return outputs.size() == 1 ? outputs[0] : at::cat(outputs);
  };
  const Tensor embedded = model.embed(to_tensor(tokens, model.device()).unsqueeze(1), places);
  return model.forward(embedded, {.rotation = model.rotation(places), .attend = attend}).squeeze(1);
}

}  // namespace

std::vector<Sample> generate_samples(Reader& reader, std::span<const GenerateTask> tasks,
                                     const GenerateOptions& options) {
  if (tasks.empty()) return {};
  int64_t count = 0;
  for (const GenerateTask& task : tasks) count += task.samples;
  std::vector<Sample> samples(count);

  std::list<ReplySet> sets;
  std::vector<Tensor> states;
  std::span<Sample> unclaimed = samples;
  for (const GenerateTask& task : tasks) {
    Reading reading = reader.read(task.prompt, task.patch);
    states.push_back(reading.last_state);
    sets.emplace_back(reader.model(), task, std::move(reading.context), options,
                      unclaimed.first(task.samples));
    unclaimed = unclaimed.subspan(task.samples);
  }
  draw_next_tokens(reader.model(), at::cat(states), sets, options.sampling);
  while (!sets.empty())
    draw_next_tokens(reader.model(), read_last_tokens(reader.model(), sets), sets, options.sampling);
  return samples;
}

}  // namespace patchsweep
