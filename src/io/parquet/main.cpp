// Writes a Parquet file as CSV, with every value in quotes, for the table reader.
// Usage: patchsweep-parquet FILE

#include <arrow/api.h>
#include <arrow/io/file.h>
#include <parquet/arrow/reader.h>

#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <iostream>

namespace {

// With the fewest digits that give the same number back, as pandas and R write them.
template <class Number>
std::string text_of_number(Number number) {
  if (std::isnan(number)) return "";
  const bool is_plain = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  std::array<char, 64> digits{};
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr};
}

// Arrow writes "2021-03-14 09:05:00.000000", and with a zone it writes the time in UTC and a "Z".
std::string without_empty_fraction(std::string time) {
  if (time.ends_with('Z')) time.replace(time.size() - 1, 1, "+00:00");
  const size_t point = time.find('.');
  if (point == std::string::npos) return time;
  const size_t end = std::min(time.find_first_not_of('0', point + 1), time.size());
  return end == time.size() || time[end] == '+' ? time.erase(point, end - point) : time;
}

arrow::Result<std::string> text_of(const arrow::Scalar& value) {
  if (!value.is_valid) return "";
  switch (value.type->id()) {
    case arrow::Type::FLOAT: return text_of_number(static_cast<const arrow::FloatScalar&>(value).value);
    case arrow::Type::DOUBLE: return text_of_number(static_cast<const arrow::DoubleScalar&>(value).value);
    case arrow::Type::TIMESTAMP:
    case arrow::Type::TIME32:
    case arrow::Type::TIME64: return without_empty_fraction(value.ToString());
    case arrow::Type::DICTIONARY: {
      ARROW_ASSIGN_OR_RAISE(auto decoded,
                            static_cast<const arrow::DictionaryScalar&>(value).GetEncodedValue());
      return text_of(*decoded);
    }
    case arrow::Type::DURATION:
      return value.ToString() +
             (std::ostringstream() << " " << static_cast<const arrow::DurationType&>(*value.type).unit())
                 .str();
    default: break;
  }
  const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&value);
  if (list == nullptr) return value.ToString();
  std::string text = "[";
  for (int64_t i = 0; i < list->value->length(); ++i) {
    ARROW_ASSIGN_OR_RAISE(auto element, list->value->GetScalar(i));
    ARROW_ASSIGN_OR_RAISE(auto element_text, text_of(*element));
    text += (i == 0 ? "" : ",") + element_text;
  }
  return text + "]";
}

void write_field(const std::string& text, int column, int columns) {
  std::cout << std::quoted(text, '"', '"') << (column + 1 == columns ? '\n' : ',');
}

arrow::Status convert(const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(auto file, arrow::io::ReadableFile::Open(path));
  ARROW_ASSIGN_OR_RAISE(auto reader, parquet::arrow::OpenFile(file, arrow::default_memory_pool()));
  ARROW_ASSIGN_OR_RAISE(auto batches, reader->GetRecordBatchReader());
  const int columns = batches->schema()->num_fields();
  for (int column = 0; column < columns; ++column) {
    // pandas stores an index that has no name under such a one.
    const std::string& name = batches->schema()->field(column)->name();
    write_field(name.starts_with("__index_level_") ? "" : name, column, columns);
  }
  while (true) {
    ARROW_ASSIGN_OR_RAISE(auto batch, batches->Next());
    if (batch == nullptr) return arrow::Status::OK();
    ARROW_RETURN_NOT_OK(batch->Validate());
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      for (int column = 0; column < columns; ++column) {
        ARROW_ASSIGN_OR_RAISE(auto value, batch->column(column)->GetScalar(row));
        ARROW_ASSIGN_OR_RAISE(auto text, text_of(*value));
        write_field(text, column, columns);
      }
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  std::string failure = "name one Parquet file";
  try {
    if (count == 2) {
      const arrow::Status status = convert(arguments[1]);
      if (status.ok()) return std::cout.flush() ? 0 : 1;
      failure = status.message();
    }
  } catch (const std::exception& error) {
    failure = error.what();
  }
  std::cout.flush();
  std::cerr << "\nerror: " << failure << '\n';
  return 1;
}
