#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "cluster/gpu.h"

namespace patchsweep {
namespace {

// Sums go on the default stream, as libtorch's kernels do, so they are in order with those and the host never
// waits.
//
// A lost peer may raise no error, and leaves a kernel that spins for ever. So the communicator never blocks,
// and `interrupt` aborts it from a thread of its own. If even that hangs, the master gives the group up.
class NcclGroup final : public Group {
 public:
  explicit NcclGroup(std::unique_ptr<Group> hosts)
      : Group(hosts->rank(), hosts->size()), hosts_(std::move(hosts)) {
    cudaGetDevice(&device_);
    connect();
  }

  NcclGroup(const NcclGroup&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;

  ~NcclGroup() override {
    join_aborter();
    abort();
  }

  void sum(void* numbers, int64_t count, Dtype dtype) override {
    const ncclDataType_t type = dtype == Dtype::float32 ? ncclFloat32 : ncclBfloat16;
    if (!call(
            [&] { return ncclAllReduce(numbers, numbers, count, type, ncclSum, communicator_, nullptr); })) {
      wait_until([&] { return is_ready(); });
    }
  }

  void wait() override {
    wait_until([&] {
      is_ready();
      const cudaError_t state = cudaStreamQuery(nullptr);
      if (state != cudaSuccess && state != cudaErrorNotReady)
        throw Error("CUDA failed: {}", cudaGetErrorString(state));
      return state == cudaSuccess;
    });
    check_interrupt();  // an abort also ends the wait, and leaves wrong sums
  }

  void interrupt() override {
    Group::interrupt();
    hosts_->interrupt();
    const std::scoped_lock lock(aborter_mutex_);
    if (!aborter_.joinable()) aborter_ = std::jthread([this] { abort(); });
  }

  void start_over() override {
    join_aborter();
    abort();
    Group::start_over();
    hosts_->start_over();
    connect();
  }

 private:
  // False while the call goes on in the background.
  bool call(const std::function<ncclResult_t()>& body) {
    const std::scoped_lock lock(communicator_mutex_);
    check_interrupt();
    const ncclResult_t code = body();
    if (code != ncclSuccess && code != ncclInProgress)
      throw Error("NCCL failed: {}; set NCCL_DEBUG=WARN to see why", ncclGetErrorString(code));
    return code == ncclSuccess;
  }

  bool is_ready() {
    return call([&] {
      ncclResult_t state = ncclSuccess;
      const ncclResult_t code = ncclCommGetAsyncError(communicator_, &state);
      return code == ncclSuccess ? state : code;
    });
  }

  void connect() {
    ncclUniqueId id{};
    if (rank() == 0) call([&] { return ncclGetUniqueId(&id); });
    // The others add zeros, so the sum is the first rank's id.
    std::vector<float> bytes(std::begin(id.internal), std::end(id.internal));
    hosts_->sum(bytes.data(), std::ssize(bytes), Dtype::float32);
    std::ranges::transform(bytes, id.internal, [](float byte) { return static_cast<char>(byte); });

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    call([&] { return ncclCommInitRankConfig(&communicator_, size(), id, rank(), &config); });
    wait_until([&] { return is_ready(); });
  }

  void abort() {
    const std::scoped_lock lock(communicator_mutex_);
    if (communicator_ == nullptr) return;
    cudaSetDevice(device_);
    ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  void join_aborter() {
    std::unique_lock lock(aborter_mutex_);
    const std::jthread aborter = std::move(aborter_);
    lock.unlock();  // `interrupt` may not wait for the join
  }

  std::unique_ptr<Group> hosts_;
  int device_ = 0;
  std::mutex communicator_mutex_;
  ncclComm_t communicator_ = nullptr;
  std::mutex aborter_mutex_;
  std::jthread aborter_;
};

}  // namespace

std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group> hosts) {
  return std::make_unique<NcclGroup>(std::move(hosts));
}

}  // namespace patchsweep
