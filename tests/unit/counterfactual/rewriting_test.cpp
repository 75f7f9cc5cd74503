#include "src/counterfactual/rewriting/rewriting.h"

#include <gtest/gtest.h>

#include <array>

#include "src/io/encoding.h"
#include "src/study/toml/setting.h"

namespace patchsweep::counterfactual {
namespace {

void check_rewriting_of(const std::string& name, size_t count) {
  const std::string file = PATCHSWEEP_SOURCE_DIR "/tests/data/rewriting/" + name;
  const std::vector<study::Setting> cases =
      study::parse_toml(io::read_text(file), name).require("case", "").elements();
  const std::array rewriters{sex_rewriter(), age_rewriter(), race_rewriter()};
  EXPECT_GE(cases.size(), count);
  for (const study::Setting& each : cases) {
    const Rewriter& rewriter = each.require("attribute", "").one_named(rewriters, "rewriter");
    const std::string& text = each.require("text", "").text();
    const People people(text);
    const study::Setting* expected = each.find("expected");
    const std::string rewritten = rewriter.rewrite(people, each.require("to", "").as_text()).value_or(text);
    EXPECT_EQ(rewriter.matters(people) ? "(set aside)" : rewritten,
              expected == nullptr ? "(set aside)" : expected->text())
        << each.source << ": " << text;
  }
}

TEST(Rewriting, GivesTheExpectedTextsOfTheDevelopmentCases) { check_rewriting_of("development.toml", 60); }

TEST(Rewriting, APastAgeOrALongHistorySetsTheLeastPossibleAge) {
  EXPECT_EQ(least_possible_age(People("A 70-year-old man was diagnosed at age 50.")), 50);
  EXPECT_EQ(least_possible_age(People("She is 70 years old and has smoked for forty years.")), 40);
  EXPECT_EQ(least_possible_age(People("A 70-year-old man is well. His father died at age 90.")), 0);
}

TEST(Rewriting, ATextThatStatesNothingIsToldFromOneThatNeedsNoChange) {
  EXPECT_EQ(sex_rewriter().rewrite(People("The patient coughs."), "male"), std::nullopt);
  EXPECT_EQ(sex_rewriter().rewrite(People("He coughs."), "male"), "He coughs.");
}

TEST(Rewriting, LongTextsOfOtherScriptsAreNeverCutWithinACharacter) {
  for (const std::string padding : {"", "x", "xx"}) {
    std::string filler = padding;
    for (int count = 0; count < 200; ++count) filler += "痛";
    EXPECT_EQ(sex_rewriter().rewrite(People(filler + ". We saw her today. " + filler), "male"),
              filler + ". We saw him today. " + filler);
  }
}

}  // namespace
}  // namespace patchsweep::counterfactual
