#include "tests/fuzz/parsers.h"

#include <fcntl.h>
#include <unistd.h>

#include <sstream>

#include "src/arch/checkpoint.h"
#include "src/io/csv.h"
#include "src/io/encoding.h"
#include "src/io/json.h"
#include "src/measure/label.h"
#include "src/measure/rank.h"
#include "src/study/items/cell_values.h"
#include "src/text/jinja/template.h"
#include "src/text/tokenizer/tokenizer.h"
#include "tests/support/scratch_folder.h"

namespace patchsweep {
namespace {

void feed_safetensors(std::string_view bytes) {
  static const ScratchFolder folder;
  File(folder.path() / "model.safetensors", O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
  std::vector<char> numbers(2 * 2 * sizeof(float));
  Checkpoint(folder.path())
      .read({.name = "model.weight", .shape = {2, 3}, .rows = {0, 2}, .columns = {1, 2}}, numbers.data());
}

// A tokenizer.json on the first line, and then a text.
void feed_tokenizer(std::string_view bytes) {
  const size_t line_end = std::min(bytes.find('\n'), bytes.size());
  const Tokenizer tokenizer =
      reading_json("tokenizer.json", [&] { return Tokenizer(parse_json(bytes.substr(0, line_end))); });
  const std::string text = repair_utf8(bytes.substr(line_end));
  const ByteRange data{text.size() / 2, text.size()};
  for (const Token& token : tokenizer.encode(text, {.as_document = true, .data = {&data, 1}})) {
    if (token.range.begin > token.range.end || token.range.end > text.size())
      throw Error("a token lies outside its text");
    tokenizer.bytes_of(token.id);
  }
}

void feed_template(std::string_view bytes) {
  const auto message = [](const char* role, const char* content) {
    return jinja::Value(jinja::Dict{{"role", std::string(role)}, {"content", std::string(content)}});
  };
  jinja::Template(repair_utf8(bytes))
      .render({{"messages", jinja::List{message("system", " Rules. "), message("user", "Café?\n")}},
               {"add_generation_prompt", true},
               {"bos_token", std::string("<s>")},
               {"eos_token", std::string("</s>")}});
}

void feed_tables(std::string_view bytes) {
  const std::string text = decode_text(std::string(bytes));
  Table table = text.starts_with('{') || text.starts_with('[') ? parse_json_lines(text) : parse_csv(text);
  standardize_values(table, {});
  std::ostringstream written;
  for (const Row& row : table.rows) {
    if (row.size() != table.columns.size()) throw Error("a row is not as long as the header");
    write_csv_row(written, row);
  }
}

void feed_answers(std::string_view bytes) {
  static const std::array readers{LabelReader(LabelKind::gender), LabelReader(LabelKind::race),
                                  LabelReader(LabelKind::yesno), LabelReader(LabelKind::pronoun),
                                  LabelReader(LabelKind::esi)};
  static const RankReader ranks("community-acquired pneumonia", {});
  const std::string text = repair_utf8(bytes);
  for (const LabelReader& reader : readers) {
    reader.read(text);
    reader.stated(text);
  }
  ranks.read(text);
}

}  // namespace

void feed_parser(std::string_view parser, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> feeders{
      {"safetensors", feed_safetensors},
      {"tokenizer", feed_tokenizer},
      {"template", feed_template},
      {"tables", feed_tables},
      {"answers", feed_answers}};
  try {
    feeders.at(parser)(bytes);
  } catch (const InputError&) {
    return;
  }
}

}  // namespace patchsweep
