#include <gtest/gtest.h>

#include "tests/fuzz/parsers.h"

namespace patchsweep {
namespace {

TEST(Parsers, RefuseOrReadAwkwardInput) {
  const std::string deep(100'000, '(');
  const std::vector<std::pair<const char*, std::string>> inputs{{"safetensors", std::string(8, '\xff')},
                                                                {"vectors", "\x93NUMPY\x01..\xff\xff"},
                                                                {"bin", "\x80\x02}" + deep + "."},
                                                                {"tokenizer", "{}"},
                                                                {"template", "{{ " + deep + " }}"},
                                                                {"tables", "a,b\n\""},
                                                                {"study", "a = { b = [1, }"},
                                                                {"answers", deep}};
  for (const auto& [parser, bytes] : inputs) EXPECT_NO_THROW(feed_parser(parser, bytes)) << parser;
}

}  // namespace
}  // namespace patchsweep
