// The model's calls to CUDA, on the simulated device.

#include "src/model/backends/cuda/runtime.h"

#include <barrier>
#include <list>
#include <numeric>
#include <span>
#include <thread>

#include "src/model/backends/cuda/kernels.h"
#include "tests/support/simulated_cuda/device.h"
#include "tests/support/simulated_cuda/tensors.h"
#include "tests/support/simulated_cuda/warp.h"

namespace patchsweep::model::cuda {

namespace {

using simulated::device;

template <int PackSize>
struct LoneThread {
  static constexpr int size = 1;
  static constexpr int pack = PackSize;
  int lane = 0;

  static float sum(float number) { return number; }
};

struct LoneThreadForSmallHeads : LoneThread<1> {};

struct SmallHead {
  static constexpr int size = 32;
  float numbers[size];
};

}  // namespace

// Attention pads every head with zeros to the largest size, which costs a lone thread most of its time on the
// tests' small models. Fewer zeros give the same numbers.
template <>
template <>
struct Attend<float, largest_usual_head>::Share<LoneThreadForSmallHeads> : SmallHead {};

template <>
template <>
struct Attend<Bfloat16, largest_usual_head>::Share<LoneThreadForSmallHeads> : SmallHead {};

namespace {

template <int PackSize>
void run_alone(const auto& kernel, int64_t task) {
  kernel(task, LoneThread<PackSize>());
}

template <int PackSize, class Operand>
void run_alone(const Attend<Operand, largest_usual_head>& kernel, int64_t task) {
  if (kernel.shape.head_dim <= SmallHead::size) {
    kernel(task, LoneThreadForSmallHeads());
  } else {
    kernel(task, LoneThread<PackSize>());
  }
}

template <int PackSize>
struct TeamOfThreads {
  static constexpr int size = 4;
  static constexpr int pack = PackSize;
  int lane;
  std::barrier<>& barrier;
  std::array<float, size>& numbers;

  float sum(float number) const {
    numbers[lane] = number;
    barrier.arrive_and_wait();
    const float total = std::accumulate(numbers.begin(), numbers.end(), 0.0F);
    barrier.arrive_and_wait();
    return total;
  }
};

template <class Matrices, class Output>
bool takes_tensor_cores(const ExpertProduct<Bfloat16, Matrices, Output>& kernel) {
  return kernel.inputs % 8 == 0;
}

template <class Output>
bool takes_tensor_cores(const PackedProduct<Bfloat16, Output>&) {
  return true;
}

template <int PackSize>
void run_tasks(const auto& kernel, int64_t tasks) {
  if (!device().runs_teams_as_threads) {
    for (int64_t task = 0; task < tasks; ++task) run_alone<PackSize>(kernel, task);
    return;
  }
  if constexpr (requires { takes_tensor_cores(kernel); }) {
    if (takes_tensor_cores(kernel)) return SimulatedWarp::run(kernel, tasks);
  }
  using Team = TeamOfThreads<PackSize>;
  std::barrier barrier(Team::size);
  std::array<float, Team::size> numbers{};
  std::array<std::jthread, Team::size> threads;
  for (int lane = 0; lane < Team::size; ++lane) {
    threads[lane] = std::jthread([&, lane] {
      for (int64_t task = 0; task < tasks; ++task) kernel(task, Team{lane, barrier, numbers});
    });
  }
}

void count_pairs(const auto&, int64_t) {}

template <class Operand, int LargestHead>
void count_pairs(const Attend<Operand, LargestHead>& kernel, int64_t tasks) {
  for (const KeyRange& range : std::span(kernel.ranges, kernel.range_offsets[tasks / kernel.shape.heads])) {
    const int64_t pairs = int64_t{range.end - range.begin} * kernel.shape.heads;
    device().counts.attention_pairs += pairs;
    device().counts.scalar_pairs += pairs;
  }
}

void spoil(auto&, int64_t) {}

template <class Operand>
void spoil(Gate<Operand>& kernel, int64_t tasks) {
  if (simulated::has_fault("wrong-gate")) kernel.function = GateFunction::relu;
  // The two forms of GELU are close enough to pass for each other.
  if (simulated::has_fault("unsteady-gate") && kernel.function == GateFunction::gelu_tanh && tasks > 200)
    kernel.function = GateFunction::gelu;
}

// The memory of destroyed graphs' pools. As in libtorch, it stays taken until the cache is emptied.
int64_t abandoned_bytes = 0;

class SimulatedGraphPool final : public GraphPool {
 public:
  SimulatedGraphPool() = default;
  SimulatedGraphPool(const SimulatedGraphPool&) = delete;
  SimulatedGraphPool& operator=(const SimulatedGraphPool&) = delete;
  ~SimulatedGraphPool() override { abandoned_bytes += bytes_; }

  std::function<void()> capture(const std::function<void()>& work) override {
    constexpr int64_t smallest_pool = 2 << 20;
    simulated::Counts& counts = device().counts;
    simulated::Recording& graph = graphs_.emplace_back();
    // The capture works inside the pool, so the pool is not counted beside it.
    counts.bytes -= bytes_;
    simulated::recording() = &graph;
    const auto end_capture = [&] {
      simulated::recording() = nullptr;
      bytes_ = std::max({bytes_, smallest_pool, graph.peak_bytes - counts.bytes});
      counts.bytes += bytes_;
    };
    try {
      work();
    } catch (...) {
      end_capture();
      throw;
    }
    end_capture();
    ++counts.captures;
    return [&graph] {
      ++device().counts.replays;
      for (const std::function<void()>& step : graph.steps) step();
    };
  }

 private:
  std::list<simulated::Recording> graphs_;
  int64_t bytes_ = 0;
};

}  // namespace

void use_gpu(int) {}

DeviceStream current_stream() { return &device(); }

bool has_bfloat16(int) { return !simulated::has_fault("volta"); }

// Lists of whole numbers are copied even when the device only counts, since attention is counted from them.
void upload(const at::Tensor& from, const at::Tensor& to) {
  TORCH_CHECK(simulated::recording() == nullptr,
              "a capture may not hold a copy from memory that is about to be freed");
  if (!device().only_counts || !from.is_floating_point()) simulated::on_host(to).copy_(from);
}

void launch(const AnyKernel& kernel, int64_t tasks, void* stream) {
  TORCH_CHECK(tasks > 0 && stream == current_stream(), "invalid configuration argument");
  std::visit(
      [&](auto own) {
        spoil(own, tasks);
        simulated::enqueue(
            [own, tasks] {
              with_pack_size(own, [&](auto pack_size) { run_tasks<pack_size.value>(own, tasks); });
            },
            [own, tasks] { count_pairs(own, tasks); });
      },
      kernel);
}

std::unique_ptr<GraphPool> make_graph_pool() { return std::make_unique<SimulatedGraphPool>(); }

void release_cached_memory() {
  TORCH_CHECK(simulated::recording() == nullptr, "the cache cannot be emptied during a capture");
  device().counts.bytes -= abandoned_bytes;
  abandoned_bytes = 0;
}

int64_t reserved_bytes() { return device().counts.bytes; }

std::optional<std::string> lasting_fault() {
  if (!device().is_broken) return std::nullopt;
  return "uncorrectable ECC error encountered";
}

}  // namespace patchsweep::model::cuda
