#pragma once

#include "src/io/tables/records.h"

namespace patchsweep::io {

// Splits delimited text into records. Quotes are as in RFC 4180, and spaces around a field are dropped.
class RecordReader {
 public:
  RecordReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  // The next record that is not empty.
  std::optional<Record> next();

 private:
  bool at_field_end() const { return at_ == text_.size() || text_[at_] == separator_ || text_[at_] == '\n'; }
  void skip_spaces();
  void read_field(Record& record);
  std::string quoted_field();

  std::string_view text_;
  char separator_;
  size_t at_ = 0;
  size_t line_ = 1;
};

std::vector<Record> split_records(std::string_view text, char separator);

}  // namespace patchsweep::io
