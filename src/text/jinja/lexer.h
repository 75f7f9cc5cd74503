#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace patchsweep::text::jinja {

struct Lexeme {
  enum class Kind { text, symbol, name, string, number, end };  // the marks around tags are symbols

  Kind kind;
  std::string text;
  int line;
};

// A template's lexemes, read one by one. Whitespace is treated as with trim_blocks and lstrip_blocks.
class Lexemes {
 public:
  explicit Lexemes(std::string_view source);

  const Lexeme& peek(size_t ahead = 0) const;
  Lexeme take();

  // `word` is a symbol or a name.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
};

}  // namespace patchsweep::text::jinja
