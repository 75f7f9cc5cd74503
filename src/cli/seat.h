#pragma once

#include "cluster/group.h"
#include "cluster/mpi/world.h"
#include "jobs/plan/job_model.h"
#include "src/base/wire.h"
#include "src/cli/commands.h"

namespace patchsweep {

// What one rank works with.
struct Seat {
  std::string host;
  int threads = 1;
  std::optional<int> gpu;
  std::string device;
  int64_t memory_bytes = 0;
  bool has_bfloat16 = true;

  void serialize(auto& archive) { archive(host, threads, gpu, device, memory_bytes, has_bfloat16); }
};

struct Seating {
  std::vector<Seat> seats;  // by rank
  RankGroups groups;
  std::unique_ptr<Group> group;  // this rank's

  Hardware hardware() const;
};

// Every rank's value, on every rank.
template <class Value>
std::vector<Value> gather(const World& world, const Value& own) {
  std::vector<Value> all;
  for (std::string& bytes : world.gather(to_wire(own))) all.push_back(from_wire<Value>(std::move(bytes)));
  return all;
}

// All ranks call this together, and all throw the same InputError or none does.
Seating take_seats(const World& world, const DeviceOptions& options);

// Runs a command's body on all ranks. What every rank throws alike is printed by rank 0 alone.
ExitStatus with_world(const std::function<ExitStatus(const World&)>& body);

int64_t host_memory_bytes();
std::map<std::string, std::string> library_versions();

}  // namespace patchsweep
