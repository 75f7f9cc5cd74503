#pragma once

#include <list>
#include <map>

#include "src/engine/schedule.h"

namespace patchsweep::engine {

struct Workspace;

// The vectors of the sources that average several prompts.
//
// A large mean is computed on its own, so its floats are the same whichever unit comes first, and later units
// reuse it. The small ones of a unit are computed together, and last only for that unit.
class SourceMeans {
 public:
  // Computes what these prefills need and is not kept.
  void prepare(std::span<const Prefill> prefills, Workspace& workspace, const Limits& limits);

  // The source must be among those last prepared.
  std::span<const float> at(const Source& source, Site site, int layer, int head) const;

  // The first of the prefills that `prepare` would run, for an estimate of its memory.
  static std::vector<Prefill> sample_of_work(std::span<const Prefill> prefills,
                                             const arch::Architecture& model);

  void clear();

 private:
  using Key = std::pair<Digest, Site>;
  using Mean = std::map<std::pair<int, int>, std::vector<float>>;  // by layer and head

  std::map<Key, Mean> means_;
  std::list<Key> kept_;  // the large ones, the most recently used first
};

}  // namespace patchsweep::engine
