#include "src/engine/tasks/scoring.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <map>

#include "src/engine/tasks/answer_tree.h"

namespace patchsweep {
namespace {

// What patched rows take from the clean run.
struct CleanRun {
  Context context;
  Tensor streams;   // [stages, tokens from first_patched on, hidden]: what enters each stage
  Tensor branches;  // likewise: what each stage computes
  Tensor log_probabilities;
};

class Scorer {
 public:
  Scorer(Reader& reader, const ScoreTask& task)
      : reader_(reader),
        model_(reader.model()),
        task_(task),
        tree_(task, model_.architecture().vocabulary),
        targets_(to_tensor(tree_.targets, model_.device())),
        clean_(clean_run()) {}

  Scores score() {
    std::map<int, std::vector<size_t>> starting_at;
    for (size_t i = 0; i < task_.patches.size(); ++i)
      starting_at[task_.patches[i].positions.front()].push_back(i);
    Scores scores{.clean = sum_answers(clean_.log_probabilities)[0]};
    scores.patched.resize(task_.patches.size());
    for (auto& [position, rows] : starting_at) {
      std::ranges::stable_sort(rows, {}, [&](size_t patch) { return first_stage(patch); });
      const auto sums = sum_answers(read_out(run_patched(position, rows)));
      for (size_t row = 0; row < rows.size(); ++row) scores.patched[rows[row]] = sums[row];
    }
    return scores;
  }

 private:
  int first_stage(size_t patch) const {
    return Transformer::stage_of(task_.patches[patch].layers.front(), task_.patches[patch].site);
  }

  // No later token attends to the last MLP's output, so it is computed only where it is read.
  int64_t first_needed(int stage, int64_t first) const {
    return stage + 1 == model_.stages() ? tree_.first_read : first;
  }

  // The end of x, [..., tokens, hidden], that starts at token `first`.
  Tensor from(const Tensor& x, int64_t first) const { return x.slice(-2, first - tree_.size()); }

  CleanRun clean_run() {
    const int64_t first_kept = std::min<int64_t>(task_.first_patched, tree_.first_read);
    Context context = reader_.shared_start(task_.prompt, static_cast<int>(first_kept));
    const int64_t first = context.length();
    const Digest key =
        Hasher().add("clean", task_.prompt.tokens, task_.prompt.cuts, task_.answers, first_kept).digest();
    const int64_t cost = (tree_.size() - first) * reader_.footprint().keys_per_token +
                         (tree_.size() - first_kept) * reader_.footprint().trace_per_token;
    const auto entry = reader_.cache().get(key, cost, [&] {
      RowPass row(model_, context, std::span(tree_.tokens).subspan(first),
                  std::span(tree_.positions).subspan(first));
      const Tensor kept = at::empty(
          {2, model_.stages(), tree_.size() - first_kept, model_.architecture().hidden}, model_.options());
      Tensor stream = row.embedded;
      for (int stage = 0; stage < model_.stages(); ++stage) {
        stream = from(stream, first_needed(stage, first));
        const Tensor branch = model_.branch(stage, stream, row.pass);
        const int64_t start = first_needed(stage, first_kept);
        from(kept[0][stage], start).copy_(from(stream[0], start));
        from(kept[1][stage], start).copy_(from(branch[0], start));
        stream = model_.add_branch(stage, stream, branch, row.pass);
      }
      return TensorCache::Entry{row.run, kept, read_out(stream)};
    });
    context.append({entry[0]});
    return {std::move(context), entry[1][0], entry[1][1], entry[2]};
  }

  // `rows` are patches that start at `position`, lowest stage first. Returns their last streams.
  Tensor run_patched(int64_t position, const std::vector<size_t>& rows) {
    std::vector<LoadedPatch> patches;
    patches.reserve(rows.size());
    for (const size_t patch : rows) patches.push_back(reader_.load(task_.patches[patch]));
    const std::vector<int64_t> positions(tree_.positions.begin() + position, tree_.positions.end());
    const View view(model_, clean_.context.first(position), positions, std::ssize(rows));
    const Pass pass{.rotation = model_.rotation(to_tensor(positions, model_.device()).unsqueeze(0)),
                    .attend = std::bind_front(&View::attend, &view),
                    .visit = [&](int layer, Site site, const Tensor& activation) {
                      for (int64_t row = 0; row < activation.size(0); ++row) {
                        patches[row].apply(layer, site, activation, row, tree_.size() - activation.size(1));
                      }
                    }};
    Tensor stream;
    int64_t joined = 0;
    for (int stage = first_stage(rows.front()); stage < model_.stages(); ++stage) {
      const int64_t first = first_needed(stage, position);
      Tensor branch;
      if (joined > 0) {
        stream = from(stream, first);
        branch = model_.branch(stage, stream, pass);
      }
      const int64_t joining =
          std::ranges::count(rows, stage, [&](size_t patch) { return first_stage(patch); });
      const auto join = [&](const Tensor& running, const Tensor& clean) {
        const Tensor copies = from(clean[stage], first).expand({joining, -1, -1});
        return joined > 0 ? at::cat({running, copies}) : copies.clone(at::MemoryFormat::Contiguous);
      };
      if (joining > 0) {
        stream = join(stream, clean_.streams);
        branch = join(branch, clean_.branches);
        joined += joining;
      }
      stream = model_.add_branch(stage, stream, branch, pass);
    }
    return stream;
  }

  // streams: [rows, tokens from first_read on, hidden]. Returns [rows, targets].
  Tensor read_out(const Tensor& streams) const {
    std::vector<Tensor> parts;
    for (const Tensor& part : streams.split(std::max<int64_t>(1, scored_rows_at_once / streams.size(1)))) {
      parts.push_back(model_.logits(part.flatten(0, 1))
                          .log_softmax(-1)
                          .view({part.size(0), -1})
                          .index_select(1, targets_));
    }
    return at::cat(parts);
  }

  std::vector<std::vector<double>> sum_answers(const Tensor& log_probabilities) const {
    model_.wait_for_group();
    const std::vector<double> flat = to_vector<double>(log_probabilities);
    std::vector<std::vector<double>> sums;
    for (size_t first = 0; first < flat.size(); first += tree_.targets.size())
      sums.push_back(sum_by_answer(task_, std::span(flat).subspan(first)));
    return sums;
  }

  Reader& reader_;
  const Transformer& model_;
  const ScoreTask& task_;
  AnswerTree tree_;
  Tensor targets_;
  CleanRun clean_;
};

}  // namespace

Scores score_answers(Reader& reader, const ScoreTask& task) { return Scorer(reader, task).score(); }

}  // namespace patchsweep
