#include "src/engine/tasks/capture.h"

#include <ATen/ops/empty.h>

#include <map>

namespace patchsweep {

std::vector<float> capture_activations(Reader& reader, const CaptureTask& task) {
  const int first_probed = std::ranges::min(task.probes, {}, &Probe::position).position;
  // A patched cell's item has others, which share its whole clean run. A baseline may be alone.
  Context context = task.patch ? reader.read(task.prompt, std::nullopt)
                                     .context.first(std::min(first_probed, task.patch->positions.front()))
                               : reader.shared_start(task.prompt, first_probed);
  const int64_t first = context.length();

  std::map<std::pair<int, Site>, std::vector<int64_t>> rows_at;
  for (int64_t row = 0; row < std::ssize(task.probes); ++row)
    rows_at[{task.probes[row].layer, task.probes[row].site}].push_back(row);
  const Transformer& model = reader.model();
  const Tensor captured = at::empty({std::ssize(task.probes), model.architecture().hidden}, model.options());
  reader.read_rest(task.prompt, std::move(context), task.patch,
                   [&](int layer, Site site, const Tensor& activation) {
                     for (const int64_t row : rows_at[{layer, site}])
                       captured[row].copy_(activation[0][task.probes[row].position - first]);
                   });
  model.wait_for_group();
  return to_vector<float>(captured);
}

}  // namespace patchsweep
