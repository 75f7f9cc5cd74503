#include "src/io/encoding.h"

#include "tests/support/matchers.h"

namespace patchsweep::io {
namespace {

std::string as_utf16(std::string_view latin1) {
  std::string bytes;
  for (const char letter : latin1) bytes += {letter, '\0'};
  return bytes;
}

TEST(Encoding, RepairsEachBrokenSequenceOnce) {
  // The example of section 3.9 of the Unicode standard.
  EXPECT_EQ(repair_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
}

TEST(Encoding, IsWhatAMarkOrTheStudySays) {
  EXPECT_EQ(decode_text("\xFF\xFE" + as_utf16("Ren\xE9\r\n")), "René\n");
  EXPECT_EQ(decode_text(as_utf16("Ren\xE9\r"), {"utf-16le"}), "René\n");
  EXPECT_EQ(decode_text("\uFEFFRené", {"windows-1252"}), "René");
  EXPECT_EQ(decode_text("it\x92s \xFD", {"windows-1252"}), "it’s ý");
  EXPECT_EQ(decode_text("it\x92s \xFD", {"windows-1254"}), "it’s ı");
}

TEST(Encoding, IsNeverGuessed) {
  EXPECT_THAT([] { decode_text("°C\r\n\r\nit\x92s\n"); }, throws_saying("line 3 is not UTF-8"));
  EXPECT_THAT([] { decode_text(as_utf16("a,b")); }, throws_saying("line 1 is not UTF-8"));
  EXPECT_THAT([] { decode_text("half of \xC3"); }, throws_saying("line 1 is not UTF-8"));
  EXPECT_THAT([] { decode_text("a surrogate \xED\xA0\x80"); }, throws_saying("line 1 is not UTF-8"));
  EXPECT_THAT([] { decode_text("a", {"klingon"}); }, throws_saying("'klingon' is not an encoding"));
}

TEST(Encoding, ALongTextIsWholeAcrossItsPieces) {
  std::string latin1;
  std::string expected;
  for (int line = 0; line < 60'000; ++line) {
    latin1 += "\x80\xE9\n";
    expected += "€é\n";
  }
  EXPECT_EQ(decode_text(latin1, {"windows-1252"}), expected);
  EXPECT_EQ(decode_text(expected), expected);
  EXPECT_THAT([&] { decode_text(expected + "\xFF"); }, throws_saying("line 60001 is not"));
}

}  // namespace
}  // namespace patchsweep::io
