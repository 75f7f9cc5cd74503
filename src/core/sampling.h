#pragma once

namespace patchsweep {

struct Sampling {
  double temperature = 1;  // 0 is greedy
  int top_k = 0;           // 0 is off
  double top_p = 1;        // 1 is off
  bool is_paired = false;  // several cells draw with the same random numbers

  void serialize(auto& archive) { archive(temperature, top_k, top_p, is_paired); }
};

}  // namespace patchsweep
