#include "src/engine/tasks/plain_scoring.h"

#include <ATen/ops/cat.h>

#include <map>

#include "src/engine/tasks/answer_tree.h"
#include "src/engine/tasks/scoring.h"

namespace patchsweep {
namespace {

struct Line {
  size_t task;
  AnswerTree tree;

  int64_t reads() const { return tree.size() - tree.first_read; }
};

// The last line is the longest. The others are padded at their ends, where no token of theirs can see it.
// Returns the log-probabilities of each line's targets in turn.
std::vector<double> run_batch(const Transformer& model, const Context& context, std::span<const Line> lines) {
  const int64_t first = context.length();
  const int64_t width = lines.back().tree.size() - first;
  std::vector<int64_t> tokens(lines.size() * width);
  std::vector<int64_t> read;
  std::vector<int64_t> targets;
  for (int64_t row = 0; row < std::ssize(lines); ++row) {
    const AnswerTree& tree = lines[row].tree;
    std::copy(tree.tokens.begin() + first, tree.tokens.end(), tokens.begin() + row * width);
    for (const int64_t target : tree.targets)
      targets.push_back(std::ssize(read) * model.architecture().vocabulary + target);
    for (int64_t token = tree.first_read; token < tree.size(); ++token)
      read.push_back(row * width + token - first);
  }
  const std::vector<int64_t> positions = consecutive(first, width);
  const Tensor places = to_tensor(positions, model.device()).unsqueeze(0);
  const View view(model, context, positions, std::ssize(lines));
  const Pass pass{.rotation = model.rotation(places), .attend = std::bind_front(&View::attend, &view)};
  Tensor stream = model.embed(to_tensor(tokens, model.device()).view({-1, width}), places);
  for (int stage = 0; stage < model.stages(); ++stage) {
    // No later token attends to the last MLP's output, so it is computed only where it is read.
    if (stage + 1 == model.stages())
      stream = stream.flatten(0, 1).index_select(0, to_tensor(read, model.device())).unsqueeze(0);
    stream = model.add_branch(stage, stream, model.branch(stage, stream, pass), pass);
  }
  const Tensor picked =
      model.logits(stream[0]).log_softmax(-1).view(-1).index_select(0, to_tensor(targets, model.device()));
  model.wait_for_group();
  return to_vector<double>(picked);
}

// Of `lines`, shortest first: as many as need little padding, and whose logits fit.
size_t batch_size(const Transformer& model, int64_t first, std::span<const Line> lines) {
  constexpr int64_t most_tokens_on_cpu = 1024;  // more would outgrow its caches
  int64_t tokens = 0;
  int64_t reads = 0;
  size_t count = 0;
  for (const Line& line : lines) {
    const int64_t padded = static_cast<int64_t>(count + 1) * (line.tree.size() - first);
    tokens += line.tree.size() - first;
    reads += line.reads();
    const bool fits = reads <= scored_rows_at_once && 8 * padded <= 9 * tokens &&
                      (!model.device().is_cpu() || padded <= most_tokens_on_cpu);
    if (count > 0 && !fits) break;
    ++count;
  }
  return count;
}

}  // namespace

std::vector<Scores> score_plain(Reader& reader, std::span<const ScoreTask> tasks) {
  const Transformer& model = reader.model();
  std::vector<Scores> scores(tasks.size());
  std::map<std::pair<Tokens, std::vector<int>>, std::vector<Line>> by_start;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const Prompt& prompt = tasks[index].prompt;
    AnswerTree tree(tasks[index], model.architecture().vocabulary);
    if (!tree.is_one_line()) {
      scores[index] = score_answers(reader, tasks[index]);
      continue;
    }
    const std::vector<int> cuts(prompt.cuts.begin(), std::ranges::upper_bound(prompt.cuts, tree.first_read));
    const Tokens start(prompt.tokens.begin(), prompt.tokens.begin() + (cuts.empty() ? 0 : cuts.back()));
    by_start[{start, cuts}].push_back({index, std::move(tree)});
  }
  for (auto& [start, lines] : by_start) {
    std::ranges::stable_sort(lines, {}, [](const Line& line) { return line.tree.size(); });
    const Context context =
        reader.shared_start(tasks[lines[0].task].prompt, static_cast<int>(lines[0].tree.first_read));
    for (std::span<const Line> left = lines; !left.empty();) {
      const std::span<const Line> batch = left.first(batch_size(model, context.length(), left));
      const std::vector<double> picked = run_batch(model, context, batch);
      size_t used = 0;
      for (const Line& line : batch) {
        scores[line.task].clean = sum_by_answer(tasks[line.task], std::span(picked).subspan(used));
        used += line.tree.targets.size();
      }
      left = left.subspan(batch.size());
    }
  }
  return scores;
}

}  // namespace patchsweep
