#pragma once

#include "src/model/tensor.h"

namespace patchsweep {

// Every operation has one form: with v the patch's vector, x becomes keep * x + (gain + pull * (x · v)) * v.
// The three factors are numbers, or tensors with one for each row of x.
template <class Factor>
Tensor edited(const Tensor& x, const Tensor& vectors, const Factor& keep, const Factor& gain,
              const Factor& pull) {
  const Tensor exact = x.to(at::kFloat);
  return exact.mul(keep).addcmul_(exact.mul(vectors).sum(-1, /*keepdim=*/true).mul_(pull).add_(gain),
                                  vectors);
}

// A patch with its vectors at hand.
class LoadedPatch {
 public:
  // source: float32 [layers, tokens read, hidden].
  LoadedPatch(const Patch& patch, const Tensor& source);

  const Patch& patch() const { return patch_; }

  struct Factors {
    double keep;
    double gain;
    double pull;
  };
  Factors factors() const;

  // Float32 [aligned positions or 1, hidden], for one of the patch's layers.
  Tensor vectors(size_t index) const { return vectors_[static_cast<int64_t>(index)]; }

  // Does nothing where the patch does not act. activation: [rows, tokens, hidden], from position `first` on.
  void apply(int layer, Site site, const Tensor& activation, int64_t row, int64_t first) const;

 private:
  const Patch& patch_;
  Tensor vectors_;  // from the patch's first position on, if it is aligned
};

}  // namespace patchsweep
