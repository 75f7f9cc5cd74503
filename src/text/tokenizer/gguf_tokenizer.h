#pragma once

#include "src/io/gguf.h"

namespace patchsweep::text {

// What tokenizer.json and tokenizer_config.json would say, if they were to cut a text as llama.cpp does.
io::Json tokenizer_of(const io::Gguf& file);
io::Json tokenizer_config_of(const io::Gguf& file);

}  // namespace patchsweep::text
