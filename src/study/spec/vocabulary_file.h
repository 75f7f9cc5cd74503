#pragma once

#include "src/measure/vocabulary.h"
#include "src/study/toml/setting.h"

namespace patchsweep::study {

// `words` has the tables gender, race, yesno and diagnosis, and the list risks.
void add_words(measure::Vocabulary& vocabulary, const Setting& words);

void add_words_from_file(measure::Vocabulary& vocabulary, const std::filesystem::path& file);

}  // namespace patchsweep::study
