#include "src/engine/cost/gpu_speed.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/base/error.h"
#include "src/base/strings.h"

namespace patchsweep::engine {

namespace {

// clang-format off
constexpr std::array<GpuFigures, 10> known_gpus{{
    // name       GiB  bfloat16  float32  memory  link
    {"t4",         15,        0,     8.1,    320,   16},
    {"v100",       32,        0,    15.7,    900,  150},
    {"a10",        22,      125,    31.2,    600,   32},
    {"a40",        45,      150,    37.4,    696,   32},
    {"a100",       80,      312,    19.5,   2039,  300},
    {"a100-40gb",  40,      312,    19.5,   1555,  300},
    {"l4",         22,      121,    30.3,    300,   32},
    {"l40s",       45,      362,    91.6,    864,   32},
    {"h100",       80,      989,      67,   3350,  450},
    {"h200",      140,      989,      67,   4800,  450}}};
// clang-format on

}  // namespace

const GpuFigures& gpu_named(std::string_view name) {
  const auto found = std::ranges::find(known_gpus, lower(name), &GpuFigures::name);
  if (found != known_gpus.end()) return *found;
  throw InputError("--gpu: there are no figures for '{}'; choose the most like it from: {}", name,
                   fmt::join(names_of(known_gpus), ", "));
}

const GpuFigures* recognize_gpu(std::string_view device_name) {
  const std::string spaced = replace_all(lower(device_name), "-", " ");
  const std::vector<std::string_view> words = split(spaced, ' ');
  const auto is_said = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  const GpuFigures* found = nullptr;
  // A longer name stands after the one that it narrows down.
  for (const GpuFigures& gpu : known_gpus) {
    if (std::ranges::all_of(split(gpu.name, '-'), is_said)) found = &gpu;
  }
  return found;
}

// A product takes as long as the slower of its arithmetic and the reading of its weights.
Speed gpu_speed(const GpuFigures& gpu, const arch::Architecture& model, Dtype dtype, int tp) {
  const auto seconds_to_multiply = [&](double tflops) {
    return 2 / (tflops * 1e12 * gpu_share_of_arithmetic * tp);
  };
  const bool is_bfloat16 = dtype == Dtype::bfloat16;
  const double multiplying = seconds_to_multiply(is_bfloat16 ? gpu.bfloat16_tflops : gpu.float32_tflops);
  const double reading =
      static_cast<double>(bytes_of(dtype)) / (gpu.memory_gb_per_second * 1e9 * gpu_share_of_bandwidth * tp);
  constexpr double seconds_to_start_a_stage = 30e-6;  // six kernels

  // Flash attention takes no soft cap, and the kernel that stands in for it has no tensor cores.
  Work each{.further_products = multiplying,
            .attention = model.score_cap ? seconds_to_multiply(gpu.float32_tflops) : multiplying,
            .keys = reading,
            .stages = seconds_to_start_a_stage};
  for (size_t size = 0; size < product_rows.size(); ++size)
    each.weights[size] = std::max(reading, multiplying * product_rows[size]);
  // A sum over a ring sends all but one rank's part of the numbers twice.
  const double bytes_sent = 2.0 * (tp - 1) / tp * bytes_of(Dtype::float32);
  each.summed = bytes_sent / (gpu.link_gb_per_second * 1e9 * gpu_share_of_bandwidth);
  return {each};
}

}  // namespace patchsweep::engine
