#include "src/text/jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "src/base/error.h"
#include "src/base/strings.h"
#include "src/text/tokenizer/unicode.h"

namespace patchsweep::text::jinja {
namespace {

using Kind = Lexeme::Kind;
constexpr std::string_view blanks = " \t\n\f\v";
constexpr size_t none = std::string_view::npos;

class Scanner {
 public:
  explicit Scanner(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> scan() {
    while (!rest_.empty()) {
      scan_text();
      if (!rest_.empty()) scan_tag();
    }
    emit(Kind::end, "the end");
    return std::move(lexemes_);
  }

 private:
  void emit(Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  std::string_view advance(size_t count) {
    const std::string_view passed = rest_.substr(0, count);
    rest_.remove_prefix(passed.size());
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    if (!passed.empty()) at_line_start_ = passed.back() == '\n';
    return passed;
  }

  bool skip(std::string_view expected) {
    return rest_.starts_with(expected) && !advance(expected.size()).empty();
  }

  void scan_text() {
    const bool began_a_line = at_line_start_;
    size_t tag = rest_.find('{');
    while (tag != none && rest_.substr(tag + 1, 1).find_first_of("{%#") == none)
      tag = rest_.find('{', tag + 1);
    std::string_view text = advance(tag);
    const std::string_view sign = rest_.substr(std::min<size_t>(2, rest_.size()), 1);
    if (sign == "-") {
      text = text.substr(0, text.find_last_not_of(blanks) + 1);
    } else if (!rest_.empty() && !rest_.starts_with("{{") && sign != "+") {
      const size_t line_start = text.rfind('\n') + 1;
      if ((line_start > 0 || began_a_line) && text.find_first_not_of(blanks, line_start) == none) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) emit(Kind::text, text);
  }

  void scan_tag() {
    const std::string_view opening = advance(2);
    if (!skip("-")) skip("+");
    const std::string_view closing = opening == "{{" ? "}}" : opening == "{%" ? "%}" : "#}";
    if (opening == "{#") {
      const size_t end = rest_.find(closing);
      advance(end != none && end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    } else {
      emit(Kind::symbol, opening);
      scan_code(closing);
      emit(Kind::symbol, closing);
    }
    const bool strips = skip("-");
    const bool keeps_line_end = skip("+") || opening == "{{";
    if (!skip(closing)) throw InputError("line {}: '{}' is never closed", line_, opening);
    if (strips) {
      advance(rest_.find_first_not_of(blanks));
    } else if (!keeps_line_end) {
      skip("\n");
    }
  }

  void scan_code(std::string_view closing) {
    int open_braces = 0;
    while (advance(rest_.find_first_not_of(blanks)), !rest_.empty()) {
      const auto first = static_cast<unsigned char>(rest_[0]);
      if (open_braces == 0 && rest_.substr(first == '-' || first == '+' ? 1 : 0).starts_with(closing)) return;
      if (first == '"' || first == '\'') {
        scan_string();
      } else if (std::isdigit(first) != 0) {
        double ignored = 0;
        const char* begin = std::to_address(rest_.begin());
        emit(Kind::number,
             advance(std::from_chars(begin, std::to_address(rest_.end()), ignored).ptr - begin));
      } else if (std::isalpha(first) != 0 || first == '_') {
        const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
        emit(Kind::name, advance(std::ranges::find_if_not(rest_, in_name) - rest_.begin()));
      } else {
        open_braces += first == '{' ? 1 : first == '}' ? -1 : 0;
        const std::string_view pair = rest_.substr(0, 2);
        const bool is_pair =
            pair == "==" || pair == "!=" || pair == "<=" || pair == ">=" || pair == "//" || pair == "**";
        emit(Kind::symbol, advance(is_pair ? 2 : character_at(rest_, 0).range.size()));
      }
    }
  }

  void scan_string() {
    const std::string_view delimiter = advance(1);
    std::string value;
    while (!skip(delimiter)) {
      if (rest_.size() < 2) throw InputError("line {}: a string is never closed", line_);
      value += skip("\\") ? scan_escape() : std::string(advance(1));
    }
    emit(Kind::string, value);
  }

  std::string scan_escape() {
    const char letter = advance(1)[0];
    if (const size_t known = std::string_view("ntrbfva\\'\"").find(letter); known != none) {
      return {"\n\t\r\b\f\v\a\\'\""[known]};
    }
    if (letter == '\n') return "";
    if (letter != 'x' && letter != 'u' && letter != 'U') return {'\\', letter};
    const std::string digits(advance(letter == 'x' ? 2 : letter == 'u' ? 4 : 8));
    return to_utf8(static_cast<char32_t>(std::strtoul(digits.c_str(), nullptr, 16)));
  }

  std::string_view rest_;
  std::vector<Lexeme> lexemes_;
  int line_ = 1;
  bool at_line_start_ = true;
};

}  // namespace

Lexemes::Lexemes(std::string_view source) {
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  lexemes_ = Scanner(text).scan();
}

const Lexeme& Lexemes::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

Lexeme Lexemes::take() { return lexemes_[std::min(next_++, lexemes_.size() - 1)]; }

bool Lexemes::sees(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Kind::symbol || lexeme.kind == Kind::name) && lexeme.text == word;
}

bool Lexemes::accept(std::string_view word) {
  if (!sees(word)) return false;
  ++next_;
  return true;
}

void Lexemes::expect(std::string_view word) {
  if (!accept(word)) fail(fmt::format("'{}'", word));
}

std::string Lexemes::expect_name() {
  if (peek().kind != Kind::name) fail("a name");
  return take().text;
}

void Lexemes::fail(std::string_view expected) const {
  throw InputError("line {}: expected {}, found '{}'", peek().line, expected, peek().text);
}

}  // namespace patchsweep::text::jinja
