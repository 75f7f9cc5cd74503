#include <mpi.h>

#include <algorithm>
#include <list>

#include "cluster/group.h"
#include "src/base/error.h"

namespace patchsweep::cluster {
namespace {

void check(int code) {
  if (code != MPI_SUCCESS) throw Error("a rank of the group cannot be reached");
}

int index_of_this_rank(const std::vector<int>& ranks) {
  int own = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &own);
  return static_cast<int>(std::ranges::find(ranks, own) - ranks.begin());
}

class MpiGroup final : public Group {
 public:
  explicit MpiGroup(std::vector<int> ranks)
      : Group(index_of_this_rank(ranks), static_cast<int>(ranks.size())), ranks_(std::move(ranks)) {
    connect();
  }

  // MPI's own sum adds in an order that depends on a number's place in the message. Here every rank adds all
  // ranks' parts in their order, so a row's sum is the same in any batch.
  void sum(float* numbers, int64_t count, DeviceStream) override {
    constexpr int64_t most_at_once = 1 << 20;
    check_interrupt();
    for (int64_t first = 0; first < count; first += most_at_once) {
      const int64_t length = std::min(most_at_once, count - first);
      float* const own = numbers + first;
      const float* const parts = gather(own, length);
      std::copy_n(parts, length, own);
      for (int other = 1; other < size(); ++other) {
        for (int64_t i = 0; i < length; ++i) own[i] += parts[other * length + i];
      }
    }
  }

  void start_over() override {
    Group::start_over();
    connect();
  }

 private:
  // MPI cannot cancel a sum, so one that broke off keeps its communicator and its buffer for good.
  void connect() {
    static std::list<std::vector<float>> buffers;
    buffer_ = &buffers.emplace_back();
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group members = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, size(), ranks_.data(), &members);
    const int code = MPI_Comm_create_group(MPI_COMM_WORLD, members, 0, &communicator_);
    MPI_Group_free(&members);
    MPI_Group_free(&world);
    check(code);
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
  }

  // Returns [ranks, length].
  const float* gather(const float* own, int64_t length) {
    buffer_->resize(std::max<size_t>(buffer_->size(), size() * length));
    std::copy_n(own, length, buffer_->data() + rank() * length);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_FLOAT, buffer_->data(), static_cast<int>(length), MPI_FLOAT,
                         communicator_, &request));
    wait_until([&] {
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      return done != 0;
    });
    return buffer_->data();
  }

  std::vector<int> ranks_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::vector<float>* buffer_ = nullptr;
};

}  // namespace

std::unique_ptr<Group> make_mpi_group(const std::vector<int>& ranks) {
  return ranks.size() == 1 ? std::make_unique<Group>(0, 1) : std::make_unique<MpiGroup>(ranks);
}

}  // namespace patchsweep::cluster
