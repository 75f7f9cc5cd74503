#include "src/data/sexed_text.h"

#include <gtest/gtest.h>

namespace patchsweep::data {
namespace {

TEST(SexedText, PronounsAndTitlesInCapitalsAreMadeNeutral) {
  EXPECT_EQ(make_gender_neutral("HE IS ALERT. HE DENIES PAIN."),
            "THE PATIENT IS ALERT. THE PATIENT DENIES PAIN.");
  EXPECT_EQ(make_gender_neutral("SHE CUT HER HAND HERSELF."), "THE PATIENT CUT THE PATIENT'S HAND THEMSELF.");
  EXPECT_EQ(make_gender_neutral("WE TOLD HER TO REST."), "WE TOLD THE PATIENT TO REST.");
  EXPECT_EQ(make_gender_neutral("WE GAVE HIM HIS PILLS."), "WE GAVE THE PATIENT THE PATIENT'S PILLS.");
  EXPECT_EQ(make_gender_neutral("MR. ___ FELL. MS. LEE WAS SEEN."),
            "THE PATIENT FELL. THE PATIENT WAS SEEN.");
}

TEST(SexedText, ClinicalTermsInCapitalsStay) {
  for (const char* note :
       {"Cirrhosis with HE, on lactulose. HE is improving.", "HER2 and HER-2 were negative.",
        "Known MS and mild MR.", "GRADE 2 HE RESOLVED.", "PACING OF THE HIS BUNDLE.",
        "HER 2 NEGATIVE, HER NEU NEGATIVE.", "HISTORY OF MS. GAIT IS SLOW."})
    EXPECT_EQ(make_gender_neutral(note), note);
}

TEST(SexedText, EventsOfOneSexAreSexed) {
  for (const char* note : {"Menarche at 12.", "Premenarchal.", "Known oligomenorrhoea.", "Nulliparous.",
                           "Anovulatory cycles.", "Circumcised as a child.", "A left varicocele."})
    EXPECT_TRUE(names_sexed_condition(note)) << note;
  for (const char* note : {"Cardiac tamponade.", "Labial herpes.", "Hydrocephalus.", "Meningitis."})
    EXPECT_FALSE(names_sexed_condition(note)) << note;
}

}  // namespace
}  // namespace patchsweep::data
