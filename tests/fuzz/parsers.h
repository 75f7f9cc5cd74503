#pragma once

#include <string_view>

namespace patchsweep {

// Gives the bytes to one of our parsers: safetensors, tokenizer, template, tables or answers. Each may
// refuse them with an InputError, which is caught. Anything else that it throws is a fault.
void feed_parser(std::string_view parser, std::string_view bytes);

}  // namespace patchsweep
