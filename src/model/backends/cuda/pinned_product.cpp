#include "src/model/backends/cuda/pinned_product.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>

#include "src/arch/weight_layout.h"
#include "src/base/log.h"

namespace patchsweep::model::cuda {

namespace {

// A larger batch is cut into slabs of so many rows. So no run has a number of rows beyond the sweep's, whose
// results stay within half a GiB.
int64_t slab_rows(const ProductShape& shape) {
  constexpr int64_t most_bytes = int64_t{1} << 29;
  constexpr int64_t fewest = 128;  // which keeps every slab's address a multiple of 256
  const auto fitting = static_cast<uint64_t>(most_bytes / (shape.outputs * (shape.gives_float32 ? 4 : 2)));
  return std::clamp(static_cast<int64_t>(std::bit_floor(fitting)), fewest, most_product_rows());
}

// Of the numbers of rows above half of `most`, these are all up to 128, and then both ends and 15 odd ones.
std::vector<int64_t> swept_rows(int64_t most) {
  const int64_t step = most <= 128 ? 1 : most / 32;
  std::vector<int64_t> counts{most};
  for (int64_t rows = std::max(fewest_product_rows, most / 2 + 1); rows < most; rows += step)
    counts.push_back(rows);
  return counts;
}

// Random numbers whose sums show the order in which they were added.
class Probe {
 public:
  Probe(const ProductShape& shape, int64_t rows, at::Device device)
      : matrix_(whole_numbers({shape.outputs, shape.inputs}, device)),
        x_(whole_numbers({rows, shape.inputs}, device)),
        expected_(at::empty({rows, shape.outputs},
                            x_.options().dtype(shape.gives_float32 ? at::kFloat : at::kBFloat16))) {
    // Sums that pass 2^24 have to be rounded.
    x_.mul_(whole_numbers({rows, shape.inputs}, device));
    // A result in bfloat16 would hide most of that rounding. So in every other row, the first and the last
    // term are huge and cancel, which magnifies it.
    constexpr double huge = 1 << 19;
    matrix_.select(1, 0).fill_(huge);
    matrix_.select(1, -1).fill_(-huge);
    for (const int64_t end : {0, -1}) {
      x_.select(1, end).zero_();
      x_.select(1, end).slice(0, 0, rows, 2).fill_(huge);
    }
  }

  bool expect_bits_of(const Algorithm& algorithm) const {
    return multiply_with(algorithm, x_, matrix_, expected_);
  }

  // The last rows are taken, so that each also has another place in its batch.
  bool agrees(const Algorithm& algorithm, int64_t rows) const {
    const Tensor x = at::empty({rows, x_.size(1)}, x_.options()).copy_(x_.slice(0, -rows));
    const Tensor result = at::empty({rows, expected_.size(1)}, expected_.options());
    return multiply_with(algorithm, x, matrix_, result) && result.equal(expected_.slice(0, -rows));
  }

 private:
  static Tensor whole_numbers(at::IntArrayRef shape, at::Device device) {
    return at::empty(shape, at::TensorOptions(at::kBFloat16).device(device)).random_(-255, 256);
  }

  Tensor matrix_;
  Tensor x_;
  Tensor expected_;
};

// An algorithm for each power of two of rows, or none at all if one of those has no algorithm that agrees.
std::map<int64_t, Algorithm> algorithms_like(const Algorithm& model, const ProductShape& shape,
                                             const Probe& probe) {
  if (!probe.expect_bits_of(model)) return {};
  std::map<int64_t, Algorithm> chosen;
  for (int64_t most = fewest_product_rows; most <= slab_rows(shape); most *= 2) {
    std::vector<Algorithm> candidates = algorithms_for(shape, most);
    candidates.push_back(model);
    const auto found = std::ranges::find_if(candidates, [&](const Algorithm& candidate) {
      return std::ranges::all_of(swept_rows(most),
                                 [&](int64_t rows) { return probe.agrees(candidate, rows); });
    });
    if (found == candidates.end()) return {};
    chosen[most] = *found;
  }
  return chosen;
}

}  // namespace

// A process has one GPU, and one thread that uses it.
const PinnedProduct& PinnedProduct::of(const ProductShape& shape, at::Device device) {
  static std::map<ProductShape, PinnedProduct> swept;
  if (!swept.contains(shape)) swept.emplace(shape, PinnedProduct(shape, device));
  return swept.at(shape);
}

PinnedProduct::PinnedProduct(const ProductShape& shape, at::Device device) {
  const int64_t most = slab_rows(shape);
  const Probe probe(shape, most, device);
  for (const Algorithm& model : algorithms_for(shape, most)) {
    algorithms_ = algorithms_like(model, shape, probe);
    if (algorithms_.empty()) continue;
    log_debug("a product with a matrix of {} by {} gives a row the same bits among {} to {} rows",
              shape.outputs, shape.inputs, fewest_product_rows, most);
    return;
  }
  throw Halt(
      "in a bfloat16 product with a matrix of {} by {}, this GPU rounds a row differently in batches of "
      "different sizes, so rounding would look like a patch's effect",
      shape.outputs, shape.inputs);
}

void PinnedProduct::multiply(const Tensor& x, const Tensor& matrix, const Tensor& into) const {
  const int64_t slab = algorithms_.rbegin()->first;
  const int64_t rows = x.size(0);
  if (rows > slab) {
    for (int64_t first = 0; first < rows; first += slab)
      multiply(x.slice(0, first, first + slab), matrix, into.slice(0, first, first + slab));
  } else if (rows < fewest_product_rows) {
    const Tensor padded = at::empty({fewest_product_rows, into.size(1)}, into.options());
    multiply(at::constant_pad_nd(x, {0, 0, 0, fewest_product_rows - rows}), matrix, padded);
    into.copy_(first_rows(padded, rows));
  } else if (!multiply_with(algorithms_.lower_bound(rows)->second, x, matrix, into)) {
    throw Error("cuBLAS refuses a product of {} rows with a matrix of {} by {}", rows, matrix.size(0),
                matrix.size(1));
  }
}

std::vector<ProductShape> product_shapes(const arch::Architecture& model, const arch::Shard& shard) {
  std::vector<ProductShape> shapes;
  const auto add = [&](const ProductShape& shape) {
    if (shape.outputs > 0 && std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
  };
  // The experts have a kernel of our own.
  const auto add_matrix = [&](const auto& projection, bool gives_float32) {
    if (projection.weight.empty() || projection.weight[0].expert) return;
    ProductShape shape{0, projection.weight[0].inputs().size, gives_float32};
    for (const arch::StoredBlock& block : projection.weight) shape.outputs += block.outputs().size;
    add(shape);
  };
  const auto layout = arch::weight_layout(model, shard);
  for (const auto& layer : layout.layers) {
    add_matrix(layer.attention.in, layer.recurrence.taps.empty());
    for (const auto* to_operands :
         {&layer.recurrence.rates, &layer.mlp.in, &layer.shared_mlp.in, &layer.input_branch.in})
      add_matrix(*to_operands, false);
    for (const auto* to_floats : {&layer.head_gate, &layer.attention.out, &layer.router, &layer.mlp.out,
                                  &layer.shared_mlp.out, &layer.shared_gate, &layer.input_branch.out})
      add_matrix(*to_floats, true);
  }
  add_matrix(layout.layer_inputs.projection, true);
  add({shard.vocabulary.size, model.hidden, true});
  return shapes;
}

}  // namespace patchsweep::model::cuda
