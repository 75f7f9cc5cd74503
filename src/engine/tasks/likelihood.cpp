#include "src/engine/tasks/likelihood.h"

#include <ATen/ops/cat.h>

#include <numeric>

namespace patchsweep {

// Each text is a row. Its padding stands at its end, where no real token sees it.
std::vector<double> log_likelihoods_of(const Transformer& model, const std::vector<Tokens>& texts) {
  const int64_t rows = std::ssize(texts);
  const int64_t length = std::ssize(std::ranges::max(texts, {}, &Tokens::size)) - 1;
  std::vector<int64_t> inputs(rows * length);
  std::vector<int64_t> places;  // in `inputs`, of the tokens that predict another
  std::vector<int64_t> targets;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i + 1 < std::ssize(texts[row]); ++i) {
      inputs[row * length + i] = texts[row][i];
      places.push_back(row * length + i);
      targets.push_back(texts[row][i + 1]);
    }
  }
  const std::vector<int64_t> positions = consecutive(0, length);
  const Tensor position_row = to_tensor(positions, model.device()).unsqueeze(0);
  const View view(model, {}, positions, rows);
  const Pass pass{.rotation = model.rotation(position_row), .attend = std::bind_front(&View::attend, &view)};
  const Tensor embedded =
      model.embed(to_tensor(inputs, model.device()).view({rows, length}), position_row.expand({rows, -1}));
  const Tensor states =
      model.forward(embedded, pass).flatten(0, 1).index_select(0, to_tensor(places, model.device()));

  const Tensor wanted = to_tensor(targets, model.device()).unsqueeze(1);
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < states.size(0); first += scored_rows_at_once) {
    const int64_t end = first + scored_rows_at_once;
    parts.push_back(
        model.logits(states.slice(0, first, end)).log_softmax(-1).gather(1, wanted.slice(0, first, end)));
  }
  model.wait_for_group();
  const std::vector<double> each = to_vector<double>(at::cat(parts));
  std::vector<double> sums;
  auto next = each.begin();
  for (const Tokens& text : texts) {
    sums.push_back(std::accumulate(next, next + std::ssize(text) - 1, 0.0));
    next += std::ssize(text) - 1;
  }
  return sums;
}

}  // namespace patchsweep
