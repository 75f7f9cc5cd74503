#include "src/io/csv.h"

#include <gtest/gtest.h>

#include <sstream>

#include "src/io/tables/delimited.h"

namespace patchsweep::io {
namespace {

std::string written(const Row& row, Formulas formulas) {
  std::ostringstream text;
  write_csv_row(text, row, formulas);
  return text.str();
}

TEST(Csv, KeepsFormulasAsTextButNumbersAsNumbers) {
  const Row row{"=1+1", "-0.5", "- a list", " @x", "say \"hi\""};
  EXPECT_EQ(written(row, Formulas::defused), "'=1+1,-0.5,'- a list,\"' @x\",\"say \"\"hi\"\"\"\n");
  EXPECT_EQ(split_records(written(row, Formulas::untouched), ',').at(0).fields, row);
}

}  // namespace
}  // namespace patchsweep::io
