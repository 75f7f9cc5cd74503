#include "cluster/worker.h"

#include <thread>
#include <utility>

#include "src/base/error.h"

namespace patchsweep::cluster {
namespace {

using Kind = Message::Kind;
constexpr int master_rank = 0;

Message attempt(const Worker::Execute& execute, Message unit) {
  try {
    return {Kind::result, execute(std::move(unit.body), unit.kind == Kind::work_afresh)};
  } catch (const Cancelled& error) {
    return {Kind::failure, error.what(), sharding::Failure::cancelled};
  } catch (const InputError& error) {
    return {Kind::failure, error.what(), sharding::Failure::bad_input};
  } catch (const Halt& error) {
    return {Kind::failure, error.what(), sharding::Failure::halt};
  } catch (const DeviceFault& error) {
    return {Kind::failure, error.what(), sharding::Failure::device_fault};
  } catch (const OutOfMemory& error) {
    return {Kind::failure, error.what(), sharding::Failure::out_of_memory};
  } catch (const std::bad_alloc&) {
    return {Kind::failure, "the host ran out of memory", sharding::Failure::out_of_memory};
  } catch (const std::exception& error) {
    return {Kind::failure, error.what(), sharding::Failure::error};
  }
}

}  // namespace

void Worker::serve(const Execute& execute) {
  const std::jthread talker([this] { talk(); });
  while (std::optional<Message> unit = next_unit()) post(attempt(execute, std::move(*unit)));
  post({Kind::goodbye});
}

std::optional<Message> Worker::next_unit() {
  std::unique_lock lock(mutex_);
  unit_arrived_.wait(lock, [&] { return unit_ || quitting_; });
  return quitting_ ? std::nullopt : std::exchange(unit_, std::nullopt);
}

void Worker::post(Message message) {
  const std::scoped_lock lock(mutex_);
  replies_.push_back(std::move(message));
  has_work_ = false;
  reply_ready_.notify_one();
}

void Worker::take(Message message) {
  if (message.kind == Kind::heartbeat) return;
  if (message.kind == Kind::peer_lost) options_.on_master_lost();
  if (message.kind == Kind::work || message.kind == Kind::work_afresh) {
    unit_ = std::move(message);
    has_work_ = true;
  } else {
    quitting_ = quitting_ || message.kind != Kind::cancel;
    if (has_work_) options_.interrupt();
  }
  unit_arrived_.notify_one();
}

void Worker::talk() {
  Backoff backoff;
  ListeningClock clock;
  Throttle heartbeat(std::min(options_.hang_seconds / 8, 5.0));
  double last_heard = 0;
  bool asked_to_stop = false;
  std::unique_lock lock(mutex_);
  while (true) {
    while (!replies_.empty()) {
      const bool is_last = replies_.front().kind == Kind::goodbye;
      transport_.send(master_rank, std::move(replies_.front()));
      if (is_last) return;
      replies_.pop_front();
      backoff.reset();
    }
    if (heartbeat.due()) {
      if (has_work_) transport_.send(master_rank, {Kind::heartbeat, fmt::to_string(options_.share_done())});
      for (int rank = 1; rank <= options_.last_rank_to_reassure; ++rank)
        transport_.send(rank, {Kind::heartbeat});
    }
    if (!asked_to_stop && options_.wants_stop()) {
      transport_.send(master_rank, {Kind::stop_request});
      asked_to_stop = true;
    }
    clock.advance();
    while (std::optional<Envelope> envelope = transport_.poll()) {
      last_heard = clock.seconds();
      take(std::move(envelope->message));
    }
    if (options_.watches_master && !quitting_ && clock.seconds() - last_heard > options_.hang_seconds)
      take({Kind::peer_lost});
    if (transport_.is_busy()) backoff.reset();
    reply_ready_.wait_for(lock, backoff.pause());
  }
}

}  // namespace patchsweep::cluster
