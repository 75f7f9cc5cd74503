#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "cluster/gpu.h"

namespace patchsweep::cluster {

namespace {

void check(ncclResult_t code) {
  if (code != ncclSuccess)
    throw Error("NCCL failed: {}; set NCCL_DEBUG=WARN to see why", ncclGetErrorString(code));
}

// Sums are queued on the model's own stream, so they are in order with its kernels, the host does not wait
// for them, and a CUDA graph can hold them. The communicator is a blocking one, since the other kind starts a
// thread for every sum.
//
// A lost peer may raise no error, and leaves a kernel that spins for ever. So `interrupt` aborts the
// communicator from a thread of its own. That ends the kernels at once, but returns only when no graph holds
// a sum any more, so the model must destroy its graphs before `start_over`. If even the abort hangs, the
// master gives the group up.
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

  void sum(float* numbers, int64_t count, DeviceStream stream) override {
    call([&](ncclComm_t communicator) {
      return ncclAllReduce(numbers, numbers, count, ncclFloat32, ncclSum, communicator,
                           static_cast<cudaStream_t>(stream));
    });
  }

  void wait(DeviceStream stream) override {
    wait_until([&] {
      call([](ncclComm_t communicator) {
        ncclResult_t state = ncclSuccess;
        const ncclResult_t code = ncclCommGetAsyncError(communicator, &state);
        return code == ncclSuccess ? state : code;
      });
      const cudaError_t state = cudaStreamQuery(static_cast<cudaStream_t>(stream));
      if (state != cudaSuccess && state != cudaErrorNotReady)
        throw Error("CUDA failed: {}", cudaGetErrorString(state));
      return state == cudaSuccess;
    });
    // libtorch would take a leftover "not ready" for the failure of its next kernel.
    static_cast<void>(cudaGetLastError());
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
  void call(const std::function<ncclResult_t(ncclComm_t)>& body) {
    const std::scoped_lock lock(call_mutex_);
    // The communicator is taken away only after the interrupt is set, so one that passes this check is not
    // null.
    ncclComm_t communicator = communicator_;
    check_interrupt();
    check(body(communicator));
  }

  void connect() {
    ncclUniqueId id{};
    if (rank() == 0) check(ncclGetUniqueId(&id));
    // The others add zeros, so the sum is the first rank's id.
    std::vector<float> bytes(std::begin(id.internal), std::end(id.internal));
    hosts_->sum(bytes.data(), std::ssize(bytes), nullptr);
    std::ranges::transform(bytes, id.internal, [](float byte) { return static_cast<char>(byte); });
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, size(), id, rank()));
    communicator_ = communicator;
  }

  void abort() {
    // A call under way normally returns at once. One that does not is stuck behind the lost peer, and only
    // the abort can free it.
    std::unique_lock lock(call_mutex_, std::chrono::seconds(5));
    ncclComm_t communicator = communicator_.exchange(nullptr);
    if (lock.owns_lock()) lock.unlock();
    if (communicator == nullptr) return;
    cudaSetDevice(device_);
    ncclCommAbort(communicator);
  }

  void join_aborter() {
    std::unique_lock lock(aborter_mutex_);
    const std::jthread aborter = std::move(aborter_);
    lock.unlock();  // `interrupt` may not wait for the join
  }

  std::unique_ptr<Group> hosts_;
  int device_ = 0;
  std::timed_mutex call_mutex_;
  std::atomic<ncclComm_t> communicator_ = nullptr;
  std::mutex aborter_mutex_;
  std::jthread aborter_;
};

}  // namespace

std::unique_ptr<Group> make_nccl_group(std::unique_ptr<Group> hosts) {
  return std::make_unique<NcclGroup>(std::move(hosts));
}

}  // namespace patchsweep::cluster
