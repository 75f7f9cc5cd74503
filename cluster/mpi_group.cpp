#include <mpi.h>

#include <algorithm>
#include <bit>
#include <list>
#include <span>

#include "cluster/group.h"

namespace patchsweep {
namespace {

// bfloat16 is the upper half of a float32.
float widen(uint16_t half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16U); }

uint16_t round_to_even(float number) {
  const auto bits = std::bit_cast<uint32_t>(number);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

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

  void sum(void* numbers, int64_t count, Dtype dtype) override {
    constexpr int64_t most_at_once = 1 << 28;  // MPI counts are int
    check_interrupt();
    for (int64_t first = 0; first < count; first += most_at_once) {
      const size_t part = std::min(most_at_once, count - first);
      if (dtype == Dtype::float32) {
        sum_as_floats(std::span(static_cast<float*>(numbers) + first, part), std::identity(),
                      std::identity());
      } else {
        sum_as_floats(std::span(static_cast<uint16_t*>(numbers) + first, part), widen, round_to_even);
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

  template <class Number, class ToFloat, class FromFloat>
  void sum_as_floats(std::span<Number> numbers, ToFloat to_float, FromFloat from_float) {
    if (buffer_->size() < numbers.size()) buffer_->resize(numbers.size());
    std::ranges::transform(numbers, buffer_->begin(), to_float);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallreduce(MPI_IN_PLACE, buffer_->data(), static_cast<int>(numbers.size()), MPI_FLOAT, MPI_SUM,
                         communicator_, &request));
    wait_until([&] {
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
      return done != 0;
    });
    std::ranges::transform(std::span(*buffer_).first(numbers.size()), numbers.begin(), from_float);
  }

  std::vector<int> ranks_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::vector<float>* buffer_ = nullptr;
};

}  // namespace

std::unique_ptr<Group> make_mpi_group(const std::vector<int>& ranks) {
  return ranks.size() == 1 ? std::make_unique<Group>(0, 1) : std::make_unique<MpiGroup>(ranks);
}

}  // namespace patchsweep
