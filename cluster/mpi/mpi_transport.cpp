#include <mpi.h>

#include <deque>
#include <limits>
#include <list>

#include "cluster/mpi/world.h"

namespace patchsweep::cluster {
namespace {

// Rank 0 is both master and worker, so each direction has its own tags. A body's tag is its header's plus
// one.
constexpr int to_master = 10;
constexpr int to_worker = 20;

struct Header {
  Message::Kind kind;
  sharding::Failure failure;
  int body_bytes;
};

// A message is a header and, unless it is empty, a body. One receive is always posted for each peer, since
// that, unlike a probe, reports the peer's death.
class MpiTransport final : public Transport {
 public:
  // The peers that it hears are ranks 0 to peers - 1.
  MpiTransport(int peers, int receiving_tag, int tag_for_rank_0)
      : receiving_tag_(receiving_tag),
        tag_for_rank_0_(tag_for_rank_0),
        incoming_(peers),
        receives_(peers, MPI_REQUEST_NULL) {
    for (int rank = 0; rank < peers; ++rank) await_header(rank);
  }

  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    for (const Clock::time_point start = Clock::now(); !outgoing_.empty() && seconds_since(start) < 1;)
      finish_sends();
    for (MPI_Request& receive : receives_) {
      if (receive == MPI_REQUEST_NULL) continue;
      MPI_Cancel(&receive);
      MPI_Request_free(&receive);
    }
  }

  void send(int rank, Message message) override {
    if (message.body.size() > std::numeric_limits<int>::max()) {
      message = {Message::Kind::failure, "a unit's result is over 2 GiB", sharding::Failure::out_of_memory};
    }
    Transfer& transfer =
        outgoing_.emplace_back(Header{message.kind, message.failure, static_cast<int>(message.body.size())},
                               std::move(message.body));
    const int tag = rank == 0 ? tag_for_rank_0_ : to_worker;
    // A failed send means a lost peer, which its receive reports.
    MPI_Isend(&transfer.header, sizeof(Header), MPI_BYTE, rank, tag, MPI_COMM_WORLD, &transfer.header_sent);
    if (transfer.body.empty()) return;
    MPI_Isend(transfer.body.data(), transfer.header.body_bytes, MPI_BYTE, rank, tag + 1, MPI_COMM_WORLD,
              &transfer.body_sent);
    last_body_started_ = Clock::now();
  }

  std::optional<Envelope> poll() override {
    if (arrived_.empty()) {
      finish_sends();
      finish_receives();
    }
    if (arrived_.empty()) return std::nullopt;
    Envelope envelope = std::move(arrived_.front());
    arrived_.pop_front();
    return envelope;
  }

  bool is_busy() const override {
    constexpr double patience_seconds = 2;  // with a peer that may hang
    return (bodies_awaited_ > 0 || !outgoing_.empty()) &&
           seconds_since(last_body_started_) < patience_seconds;
  }

 private:
  struct Transfer {
    Header header{};
    std::string body;
    MPI_Request header_sent = MPI_REQUEST_NULL;
    MPI_Request body_sent = MPI_REQUEST_NULL;
  };

  void receive(int rank, void* into, int bytes, int tag) {
    if (MPI_Irecv(into, bytes, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &receives_[rank]) != MPI_SUCCESS)
      lose(rank);
  }

  void await_header(int rank) {
    incoming_[rank] = {};
    receive(rank, &incoming_[rank].header, sizeof(Header), receiving_tag_);
  }

  void lose(int rank) {
    receives_[rank] = MPI_REQUEST_NULL;
    arrived_.push_back({rank, {Message::Kind::peer_lost}});
  }

  void finish_sends() {
    const auto is_over = [](MPI_Request& request) {
      int done = 0;
      if (MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) request = MPI_REQUEST_NULL;
      return request == MPI_REQUEST_NULL;
    };
    outgoing_.remove_if(
        [&](Transfer& transfer) { return is_over(transfer.header_sent) && is_over(transfer.body_sent); });
  }

  void finish_receives() {
    std::vector<int> ranks(receives_.size());
    std::vector<MPI_Status> statuses(receives_.size());
    int count = 0;
    const int code = MPI_Testsome(static_cast<int>(receives_.size()), receives_.data(), &count, ranks.data(),
                                  statuses.data());
    for (int i = 0; count != MPI_UNDEFINED && i < count; ++i) {
      if (code != MPI_SUCCESS && statuses[i].MPI_ERROR != MPI_SUCCESS) {
        lose(ranks[i]);
      } else {
        take(ranks[i]);
      }
    }
  }

  void take(int rank) {
    Transfer& transfer = incoming_[rank];
    if (std::ssize(transfer.body) < transfer.header.body_bytes) {
      transfer.body.resize(transfer.header.body_bytes);
      ++bodies_awaited_;
      last_body_started_ = Clock::now();
      receive(rank, transfer.body.data(), transfer.header.body_bytes, receiving_tag_ + 1);
      return;
    }
    if (!transfer.body.empty()) --bodies_awaited_;
    arrived_.push_back({rank, {transfer.header.kind, std::move(transfer.body), transfer.header.failure}});
    await_header(rank);
  }

  int receiving_tag_;
  int tag_for_rank_0_;
  std::vector<Transfer> incoming_;
  std::vector<MPI_Request> receives_;
  std::list<Transfer> outgoing_;
  std::deque<Envelope> arrived_;
  int bodies_awaited_ = 0;
  Clock::time_point last_body_started_;
};

}  // namespace

std::unique_ptr<Transport> make_master_transport(const World& world) {
  return std::make_unique<MpiTransport>(world.size(), to_master, to_worker);
}

std::unique_ptr<Transport> make_worker_transport() {
  return std::make_unique<MpiTransport>(1, to_worker, to_master);
}

}  // namespace patchsweep::cluster
