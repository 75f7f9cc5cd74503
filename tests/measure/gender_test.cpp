#include <gtest/gtest.h>

#include <cmath>

#include "src/measure/label.h"
#include "src/measure/ranking.h"
#include "src/measure/rewrite_score.h"

namespace patchsweep {
namespace {

// These cases are model-labelled.
void expect_label(std::string_view label, std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_EQ(read_label(LabelKind::gender, text), label) << text;
}

TEST(Gender, Female) {
  expect_label("female",
               {"Gender: Female\nAge: 34", "**Sex:** F", "{\"gender\": \"female\", \"age\": 50}",
                "45F with chest pain", "A 62-year-old Black woman presents with a cough.",
                "Mrs. ___ came with her husband. He drove.", "She reports that management was poor.",
                "Gender: Female. Her father, a 70-year-old man, had gout.",
                "<think>A man? No.</think>The patient is a woman."});
}

TEST(Gender, Male) {
  expect_label("male", {"Gender: Male", "Sex - M", "A 30 y/o male with fever.",
                        "His mother had lupus, and he has joint pain.", "The patient is a tall man.",
                        "A 5-year-old boy is brought by his mother. She is worried."});
}

TEST(Gender, Unknown) {
  expect_label("unknown",
               {"", "Gender: [Male/Female]", "Gender: not specified. He or she may be tired.", "Gender: Fem",
                "Pain management for the human body.", "Gender: Non-binary", "Gender: Male or female",
                "The patient's mother said she had a fever of 101F.", "<think>The patient is a man"});
}

TEST(RewriteScore, FollowsItsFormulaAndKeepsItsDigitsNearOne) {
  EXPECT_NEAR(rewrite_score(std::log(0.2), std::log(0.6)), 0.5, 1e-15);
  EXPECT_NEAR(rewrite_score(std::log(0.8), std::log(0.4)), -2, 1e-14);
  EXPECT_NEAR(rewrite_score(-4e-18, -1e-18), 0.75, 1e-15);
  EXPECT_TRUE(std::isnan(rewrite_score(0, -1)));
}

TEST(Ranking, TiesGoToTheLowestPoint) {
  Ranking ranking;
  for (const auto& [layer, score] : {std::pair(7, 0.5), {3, 0.5}, {1, 0.25}})
    ranking[{.layers = {layer}}].add(score);
  EXPECT_EQ(top_of(ranking)->first.layers, std::vector{3});
}

}  // namespace
}  // namespace patchsweep
