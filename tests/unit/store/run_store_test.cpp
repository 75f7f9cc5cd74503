#include "src/store/live/run_store.h"

#include <fcntl.h>

#include "src/store/hdf5/sealed_file.h"
#include "tests/support/faulty_disk.h"
#include "tests/support/matchers.h"

namespace patchsweep::store {
namespace {

constexpr int blocks = 4;

Block block_of(int item) {
  Block block{.table = "notes", .span = {{item, 0}, {item + 1, 0}}};
  block.columns.push(field::text, fmt::format("text number {}", item));
  block.columns.push(field::logprob, item + 0.5);
  return block;
}

std::vector<std::string> texts_in(const fs::path& folder) {
  std::vector<std::string> texts;
  if (result_files_of(folder).empty()) return texts;
  const Results results(folder);
  for (const BlockSource& block : results.blocks("notes")) {
    const Columns columns = block.read();
    std::ranges::copy(columns.get(field::text), std::back_inserter(texts));
  }
  return texts;
}

std::vector<std::string> first_texts(int count) {
  std::vector<std::string> texts(count);
  for (int item = 0; item < count; ++item) texts[item] = block_of(item).columns.at("text").text(0);
  return texts;
}

// Saves what is missing, and counts each block once it is durable.
void save_all(const fs::path& folder, io::Disk& disk, int& durable) {
  RunStore store(folder, {.disk = &disk, .files_per_tier = 2});
  for (durable = static_cast<int>(texts_in(folder).size()); durable < blocks; ++durable) {
    store.save({block_of(durable)});
    store.flush();
  }
  store.finish();
}

// False if the fault came too late to matter.
bool save_until_fault(const fs::path& folder, FaultyDisk& disk, Fault fault, int step, int& durable) {
  disk.fail_at(fault, step);
  try {
    save_all(folder, disk, durable);
  } catch (const Error& error) {
    EXPECT_TRUE(disk.has_failed()) << error.what();
  }
  const bool has_failed = disk.has_failed();
  disk.restart();
  const std::vector<std::string> kept = texts_in(folder);
  EXPECT_GE(std::ssize(kept), durable);
  EXPECT_EQ(kept, first_texts(static_cast<int>(kept.size())));
  return has_failed;
}

void expect_recovery(const fs::path& folder, io::Disk& disk) {
  int durable = 0;
  save_all(folder, disk, durable);
  EXPECT_EQ(texts_in(folder), first_texts(blocks));
  EXPECT_EQ(result_files_of(folder), std::vector{merged_file_of(folder)});
  EXPECT_FALSE(fs::exists(folder / "damaged"));
}

class RunStoreFault : public testing::TestWithParam<Fault> {};
INSTANTIATE_TEST_SUITE_P(, RunStoreFault, testing::ValuesIn(all_faults));

TEST_P(RunStoreFault, AtAnyStepAndAgainInTheRecoveryLosesAndDoublesNothing) {
  constexpr int second_faults = 2;
  constexpr int recovery_steps = 41;  // a prime, so that over the first fault's steps the second takes each
  int step = 0;
  for (bool has_failed = true; has_failed && !HasFailure(); ++step) {
    for (int second = 0; second < second_faults; ++second) {
      SCOPED_TRACE(fmt::format("step {}, second fault {}", step, second));
      const ScratchFolder folder;
      FaultyDisk disk;
      int durable = 0;
      has_failed = save_until_fault(folder.path(), disk, GetParam(), step, durable);
      save_until_fault(folder.path(), disk, all_faults[(step + second) % all_faults.size()],
                       (step * second_faults + second) % recovery_steps, durable);
      expect_recovery(folder.path(), disk);
    }
  }
  EXPECT_GT(step, 10 * blocks);
}

TEST(RunStore, AFlippedBitOrACutAnywhereIsFoundAndSetAside) {
  const ScratchFolder original;
  int durable = 0;
  save_all(original.path(), io::real_disk(), durable);
  const std::string whole = io::read_file(merged_file_of(original.path()));
  const size_t data_bytes = SealedFile(merged_file_of(original.path())).size();
  for (size_t at = 0; at < whole.size() && !HasFailure(); at += at + 100 < whole.size() ? 211 : 5) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 8)));
    for (const std::string& bytes : {flipped, whole.substr(0, at)}) {
      SCOPED_TRACE(fmt::format("byte {} of {}", at, bytes.size()));
      const ScratchFolder folder;
      io::File(merged_file_of(folder.path()), O_WRONLY | O_CREAT).write(bytes);
      // Without its seal a file is still read, by its blocks' own checksums.
      const bool has_lost_only_its_seal =
          at >= data_bytes && !SealedFile(merged_file_of(folder.path())).has_seal();
      if (has_lost_only_its_seal) {
        EXPECT_EQ(texts_in(folder.path()), first_texts(blocks));
        continue;
      }
      EXPECT_THAT([&] { texts_in(folder.path()); }, throws_saying<Damaged>("results.h5 is damaged"));
      FaultyDisk never_fails;
      save_all(folder.path(), never_fails, durable);
      EXPECT_EQ(texts_in(folder.path()), first_texts(blocks));
      EXPECT_EQ(io::read_file(folder.path() / "damaged/results.h5"), bytes);
    }
  }
}

TEST(RunStore, PublishesWithoutBeingAskedAndKeepsFewFiles) {
  const ScratchFolder folder;
  RunStore store(folder.path(), {.publish_seconds = 0.01, .files_per_tier = 4});
  store.save({block_of(0)});
  while (result_files_of(folder.path()).empty()) std::this_thread::yield();
  for (int item = 1; item < 63; ++item) {
    store.save({block_of(item)});
    EXPECT_EQ(store.read()->saved_rows("notes"), item + 1);
  }
  EXPECT_EQ(result_files_of(folder.path()).size(), 9U);  // 63 is 333 in base 4
}

TEST(RunFiles, OfAnotherRunOrAnotherStudyAreRefused) {
  const JobRecord job{.name = "notes", .fingerprint = {{"prompts", "a"}}};
  const JobRecord changed{.name = "notes", .fingerprint = {{"prompts", "b"}}};
  const Manifest own{.run_id = "1", .jobs = {job}, .launches = {{.started = "Monday"}}};
  const auto open_beside = [&](const Manifest& other) {
    const ScratchFolder folder;
    ResultFile{own}.write(folder.path() / "own.h5", io::real_disk(), ResultFile::Kind::segment);
    ResultFile{other}.write(folder.path() / "other.h5", io::real_disk(), ResultFile::Kind::segment);
    open_together({folder.path() / "own.h5", folder.path() / "other.h5"});
  };
  EXPECT_NO_THROW(open_beside({.jobs = {job}, .launches = own.launches}));  // from before runs had ids
  const auto is_refused = throws_saying("belong to different runs");
  EXPECT_THAT([&] { open_beside({.run_id = "2", .jobs = {job}, .launches = own.launches}); }, is_refused);
  EXPECT_THAT([&] { open_beside({.jobs = {job}, .launches = {{.started = "Tuesday"}}}); }, is_refused);
  EXPECT_THAT([&] { open_beside({.run_id = "1", .jobs = {changed}, .launches = own.launches}); }, is_refused);
}

constexpr Lease::Timing brief{.beat_seconds = 0.01, .silent_seconds = 0.2, .lock_seconds = 0.1};

TEST(Lease, KeepsOutASecondRunUntilTheFirstEnds) {
  const ScratchFolder folder;
  std::optional<Lease> first(std::in_place, folder.path(), brief);
  EXPECT_THAT([&] { const Lease second(folder.path(), brief); }, throws_saying("is in use by process"));
  first.reset();
  EXPECT_EQ(Lease::holder_of(folder.path()), std::nullopt);
  EXPECT_NO_THROW(Lease(folder.path(), brief));
}

TEST(Lease, AnotherHostsIsTakenOnlyOnceItIsSilent) {
  const ScratchFolder folder;
  const auto beat = [&](int count) {
    io::real_disk().replace(folder.path() / "lease", fmt::format("process 1 on far-away\n{}\n", count));
  };
  beat(0);
  {
    const std::jthread heart([&](const std::stop_token& stop) {
      for (int count = 1; !stop.stop_requested(); ++count) beat(count);
    });
    EXPECT_THAT([&] { const Lease second(folder.path(), {}); }, throws_saying("far-away"));
  }
  EXPECT_NO_THROW(Lease(folder.path(), brief));
}

}  // namespace
}  // namespace patchsweep::store
