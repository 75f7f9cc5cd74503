#include "src/study/study.h"

#include "src/study/items/items.h"
#include "tests/support/matchers.h"

namespace patchsweep::study {
namespace {

using testing::ElementsAre;

// The study file knows no kind of job by itself, so these tests bring one.
struct EchoSpec final : KindSpec {
  int64_t times = 1;
};

void parse_echo(const Setting& setting, const fs::path&, JobSpec& job) {
  const auto echo = std::make_shared<EchoSpec>();
  if (const Setting* times = setting.find("times")) echo->times = times->integer(1, 9);
  job.own = echo;
}

Study read(const std::string& text, StudyOptions options = {}) {
  const ScratchFolder folder;
  options.file = folder.path() / "study.toml";
  io::real_disk().replace(options.file, "model.name = 'a/b'\n" + text);
  return read_study(options,
                    std::vector<KindSyntax>{{.name = "echo", .keys = {"times"}, .parse = parse_echo}});
}

Condition condition_of(const std::string& text) {
  return Condition(*parse_toml("x = " + text, "").find("x"));
}

TEST(StudyFile, PutsEachJobAfterThoseItNeedsAndDropsThoseThatNoneNeeds) {
  const Study study = read(R"(
    jobs.last = { kind = "echo", prompt = "a", tables.rows.job = "needed" }
    jobs.spare = { kind = "echo", prompt = "a", on_demand = true }
    jobs.needed = { kind = "echo", prompt = "a", on_demand = true })");
  EXPECT_THAT(names_of(study.jobs), ElementsAre("needed", "last"));
  EXPECT_TRUE(study.kinds_of_jobs.contains("spare"));
}

TEST(StudyFile, TakesSharedValuesThenPresetsThenOverrides) {
  const std::string text = R"(
    shared.times = 2
    presets.more.shared.times = 3
    jobs.a = { kind = "echo", prompt = "a", times.use = "times" })";
  const auto times = [&](const StudyOptions& options) {
    return read(text, options).jobs[0].own_as<EchoSpec>().times;
  };
  EXPECT_EQ(times({}), 2);
  EXPECT_EQ(times({.presets = {"more"}}), 3);
  EXPECT_EQ(times({.overrides = {"jobs.a.times=4"}, .presets = {"more"}}), 4);
}

TEST(StudyFile, NamesThePlaceAndTheFixOfAFault) {
  const auto job_with = [](const std::string& keys) {
    return [keys] { read("\njobs.a = { prompt = 'a', " + keys + " }"); };
  };
  EXPECT_THAT(job_with("kind = 'ecko'"),
              throws_saying("study.toml:3: jobs.a.kind: 'ecko' is not a job kind; did you mean 'echo'?"));
  EXPECT_THAT(job_with("kind = 'echo', time = 2"),
              throws_saying("unknown key 'time'; did you mean 'times'?"));
  EXPECT_THAT(job_with("kind = 'echo', tables.t.job = 'a'"), throws_saying("in a circle"));
  EXPECT_THAT(job_with("kind = 'echo', tables.t = { path = 't', decimal = ';' }"),
              throws_saying("a decimal mark is"));
  EXPECT_THAT(job_with("kind = 'echo', tables.t = { path = 't', separator = ', ' }"),
              throws_saying("one character"));
  EXPECT_THAT(job_with("kind = 'echo', tables.t = { path = 't', where.x.mni = 1 }"),
              throws_saying("unknown key 'mni'"));
  EXPECT_THAT([] { read("# Ren\xE9\n"); }, throws_saying("line 2 is not UTF-8 text; save the file as UTF-8"));
}

TEST(Conditions, MatchTextsAsSpelledAndNumbersByValue) {
  EXPECT_TRUE(condition_of("['2.0', '3']").holds("2", "2.0", 2));
  EXPECT_TRUE(condition_of("'2'").holds("2", "2.0", 2));
  EXPECT_FALSE(condition_of("'250.0'").holds("250", "250.00", 250));
  EXPECT_TRUE(condition_of("250.0").holds("250.00"));
  EXPECT_FALSE(condition_of("{ not = 'NA' }").holds("", "NA", std::nullopt));
  EXPECT_TRUE(condition_of("{ min = 1, max = 3, not = [2] }").holds("3"));
  EXPECT_FALSE(condition_of("{ min = 1, max = 3, not = [2] }").holds("2"));
  EXPECT_FALSE(condition_of("{ min = 1 }").holds("many"));
}

TEST(Items, AreTheProductOfPromptsAndAxesWithTheLastFastest) {
  const Items items(2, {{.table = {{"who"}, {{"A"}, {"B"}}}},
                        {.table = {{"age", "Seen On"}, {{"1", "x"}, {"2", "y"}, {"3", "z"}}}}});
  EXPECT_EQ(items.size(), 12);
  EXPECT_EQ(items.prompt_of(10), 1);
  EXPECT_EQ(items.fill(TextTemplate::parse("{who}{{{age}}}{seen_on}", ""), 10), "B{2}y");
  EXPECT_THAT([&] { items.variable("whoo"); }, throws_saying("did you mean 'who'?"));
}

TEST(StudyFile, KeepsALetterThatStartsAContinuedLine) {
  for (const std::string letter : {"é", "ß", "ж", "°"}) {
    const Setting root = parse_toml("text = \"\"\"a \\\n  " + letter + "\"\"\"", "study.toml");
    EXPECT_EQ(root.find("text")->text(), "a " + letter);
    EXPECT_THROW(parse_toml("key" + letter + " = 1", "study.toml"), InputError);
  }
}

}  // namespace
}  // namespace patchsweep::study
