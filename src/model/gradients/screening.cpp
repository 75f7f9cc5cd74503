// A patch's effect, to first order, is the change that it makes to an activation times the gradient there.

#include <ATen/TensorOperators.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "src/core/fitted.h"
#include "src/model/gradients/gradients.h"
#include "src/model/gradients/plain_pass.h"

namespace patchsweep::model {
namespace {

class Screen {
 public:
  Screen(const Transformer& transformer, const Screening& screening)
      : pass_(transformer, screening.rules),
        model_(transformer.backend().architecture()),
        screening_(screening) {
    for (const Tokens& answer : screening.answers) answers_.add(texts_, screening.prompt, answer);
    for (int64_t row = 0; row < std::ssize(texts_.positions); ++row)
      rows_at_[texts_.positions[row]].push_back(row);
    for (const Edit& edit : screening.held) held_[tensor_of(edit.at)][edit.round].push_back(edit);
    for (const std::vector<Edit>& cell : screening.cells) {
      for (const Edit& edit : cell) seen_[tensor_of(edit.at)] = {};
    }
  }

  std::vector<double> estimate() {
    if (!seen_.empty()) find_gradients();
    std::vector<double> estimates(screening_.cells.size());
    std::ranges::transform(screening_.cells, estimates.begin(), std::bind_front(&Screen::effect_of, this));
    return estimates;
  }

 private:
  // One point of the pass, with a row for each token, or for each head of each token.
  struct Seen {
    Tensor activations;
    Tensor gradients;
  };

  // All heads of a layer are in one tensor.
  static HookPoint tensor_of(HookPoint at) { return {at.stage, at.point}; }

  int64_t width_at(HookPoint at) const {
    return at.point == Point::head ? model_.heads_of(at.stage / 2).dim : model_.hidden;
  }

  // A position after the prompt has a row for each answer that goes on there.
  std::vector<int64_t> rows_of(const Edit& edit) const {
    std::vector<int64_t> rows = rows_at_.at(edit.position);
    if (edit.at.point != Point::head) return rows;
    for (int64_t& row : rows) row = row * model_.heads_of(edit.at.stage / 2).count + edit.at.head;
    return rows;
  }

  std::span<const float> vector_of(VectorId id, int64_t width) const {
    return screening_.vectors.subspan(int64_t{id} * model_.hidden, width);
  }

  // No two edits of a round are of one row. `x` is [rows, width].
  Tensor with_round(const Tensor& x, const std::vector<Edit>& round) const {
    const int64_t width = x.size(1);
    std::vector<int64_t> rows;
    std::vector<float> numbers;  // for each of those: the three factors, the vector and the reader
    for (const Edit& edit : round) {
      const auto [keep, gain, pull] = edit.factors;
      for (const int64_t row : rows_of(edit)) {
        rows.push_back(row);
        numbers.insert(numbers.end(), {keep, gain, pull});
        numbers.resize(numbers.size() + 2 * width);
        if (gain != 0 || pull != 0)
          std::ranges::copy(vector_of(edit.vector, width), numbers.end() - 2 * width);
        if (pull != 0) std::ranges::copy(vector_of(edit.reader, width), numbers.end() - width);
      }
    }
    const Tensor edited = pass_.backend().upload(rows);
    const std::vector<Tensor> parts = pass_.backend()
                                          .upload(numbers)
                                          .view({std::ssize(rows), -1})
                                          .split_with_sizes({1, 1, 1, width, width}, 1);
    const auto& [keep, gain, pull, vector, reader] =
        std::tie(parts[0], parts[1], parts[2], parts[3], parts[4]);
    const Tensor own = x.index_select(0, edited);
    return x.index_copy(0, edited,
                        keep * own + (gain + pull * (own * reader).sum(1, /*keepdim=*/true)) * vector);
  }

  Tensor hook(HookPoint at, const Tensor& activation) {
    if (!held_.contains(at) && !seen_.contains(at)) return activation;
    Tensor x = activation.reshape({-1, width_at(at)});
    for (const auto& [number, round] : held_[at]) x = with_round(x, round);
    if (seen_.contains(at)) {
      if (!x.requires_grad()) x = x.detach().requires_grad_();
      seen_[at].activations = x;
    }
    return x.view(activation.sizes());
  }

  void find_gradients() {
    const Tensor states = pass_.final_states(texts_, std::bind_front(&Screen::hook, this));
    const Tensor scores = answers_.log_probabilities(pass_, states);
    const Tensor lead = scores.size(0) == 1 ? scores[0] : scores[0] - scores[1];
    std::vector<Tensor> activations;
    activations.reserve(seen_.size());
    for (const auto& [at, seen] : seen_) activations.push_back(seen.activations);
    const std::vector<Tensor> gradients = gradients_of(lead, activations);
    auto next = gradients.begin();
    for (auto& [at, seen] : seen_)
      seen = {seen.activations.detach().cpu().contiguous(), next++->cpu().contiguous()};
  }

  // The edits are those of one activation, in their order.
  double effect_at(std::span<const Edit> edits, int64_t row) const {
    const Seen& seen = seen_.at(tensor_of(edits[0].at));
    const int64_t width = seen.activations.size(1);
    const auto row_in = [&](const Tensor& x) {
      return std::span(x.const_data_ptr<float>() + row * width, width);
    };
    const std::span<const float> before = row_in(seen.activations);
    std::vector<float> x(before.begin(), before.end());
    for (const Edit& edit : edits) {
      const auto [keep, gain, pull] = edit.factors;
      const auto along =
          static_cast<float>(pull == 0 ? gain : gain + pull * dot(x, vector_of(edit.reader, width)));
      for (int64_t i = 0; i < width; ++i)
        x[i] = keep * x[i] + (along == 0 ? 0 : along * vector_of(edit.vector, width)[i]);
    }
    for (int64_t i = 0; i < width; ++i) x[i] -= before[i];
    return dot(x, row_in(seen.gradients));
  }

  double effect_of(const std::vector<Edit>& cell) const {
    double effect = 0;
    for (auto first = cell.begin(); first != cell.end();) {
      const auto is_elsewhere = [&](const Edit& edit) {
        return edit.at != first->at || edit.position != first->position;
      };
      const auto end = std::find_if(first, cell.end(), is_elsewhere);
      for (const int64_t row : rows_of(*first)) effect += effect_at({first, end}, row);
      first = end;
    }
    return effect;
  }

  PlainPass pass_;
  const arch::Architecture& model_;
  const Screening& screening_;
  PackedTexts texts_;
  AnswerRows answers_;
  std::map<int, std::vector<int64_t>> rows_at_;                 // by position
  std::map<HookPoint, std::map<int, std::vector<Edit>>> held_;  // by round
  std::map<HookPoint, Seen> seen_;
};

}  // namespace

std::vector<double> estimate_effects(const Transformer& transformer, const Screening& screening) {
  const c10::InferenceMode with_gradients(false);
  return Screen(transformer, screening).estimate();
}

}  // namespace patchsweep::model
