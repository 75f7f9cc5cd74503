#include "src/store/run_store.h"

#include "tests/support.h"

namespace patchsweep {
namespace {

constexpr int blocks = 7;

Block block_of(int item) {
  Block block{.table = "notes", .span = {{item, 0}, {item + 1, 0}}};
  block.columns.push("text", fmt::format("text number {}", item));
  block.columns.push("value", item + 0.5);
  return block;
}

std::vector<std::string> texts_in(const fs::path& folder) {
  std::vector<std::string> texts;
  if (result_files_of(folder).empty()) return texts;
  const Results results(folder);
  for (const BlockSource& block : results.blocks("notes")) texts.push_back(block.read().at("text").text(0));
  return texts;
}

std::vector<std::string> first_texts(int count) {
  std::vector<std::string> texts(count);
  for (int item = 0; item < count; ++item) texts[item] = block_of(item).columns.at("text").text(0);
  return texts;
}

// Saves what is missing, and counts each block once it is durable.
void save_all(const fs::path& folder, Disk& disk, int& durable) {
  RunStore store(folder, {.disk = &disk, .files_per_tier = 2});
  for (durable = static_cast<int>(texts_in(folder).size()); durable < blocks; ++durable) {
    store.save({block_of(durable)});
    store.flush();
  }
  store.finish();
}

// Does nothing more from a given step on, as a process that has died.
class DyingDisk final : public Disk {
 public:
  explicit DyingDisk(int steps) : steps_left_(steps) {}

  void sync(const fs::path&) override { step(); }
  void rename(const fs::path& from, const fs::path& to) override {
    step();
    Disk::rename(from, to);
  }
  void remove(const fs::path& path) override {
    step();
    Disk::remove(path);
  }

 private:
  void step() {
    if (steps_left_-- <= 0) throw Error("dead");
  }

  int steps_left_;
};

TEST(RunStore, ACrashAtAnyStepLosesAndDoublesNothing) {
  int crashes = 0;
  for (bool crashed = true; crashed; ++crashes) {
    const ScratchFolder folder;
    int durable = 0;
    try {
      DyingDisk disk(crashes);
      save_all(folder.path(), disk, durable);
      crashed = false;
    } catch (const Error&) {
      const std::vector<std::string> kept = texts_in(folder.path());
      EXPECT_GE(std::ssize(kept), durable);
      EXPECT_EQ(kept, first_texts(static_cast<int>(kept.size())));
      save_all(folder.path(), real_disk(), durable);
    }
    EXPECT_EQ(texts_in(folder.path()), first_texts(blocks));
    EXPECT_EQ(result_files_of(folder.path()), std::vector{merged_file_of(folder.path())});
  }
  EXPECT_GT(crashes, 3 * blocks);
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

TEST(RunStore, AChangedTextFailsItsChecksum) {
  const ScratchFolder folder;
  int durable = 0;
  save_all(folder.path(), real_disk(), durable);
  std::string bytes = read_file(merged_file_of(folder.path()));
  bytes[bytes.find("text number 3")] = 'n';
  real_disk().replace(merged_file_of(folder.path()), bytes);
  EXPECT_THAT([&] { texts_in(folder.path()); }, throws_saying<Error>("results.h5 is damaged"));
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
    real_disk().replace(folder.path() / "lease", fmt::format("process 1 on far-away\n{}\n", count));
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
}  // namespace patchsweep
