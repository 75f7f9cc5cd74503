#include "src/io/csv.h"

#include <sstream>

#include "src/io/encoding.h"
#include "tests/support/matchers.h"

namespace patchsweep {
namespace {

std::string written(const Row& row, Formulas formulas) {
  std::ostringstream text;
  write_csv_row(text, row, formulas);
  return text.str();
}

TEST(Csv, ReadsOneTableHoweverItWasSaved) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string("name\tdose\r\nRen\xE9\t1.5\r\n\"a,\r\nb\"\t2\r\n"))
    utf16 += {letter, '\0'};
  const std::vector<std::string> files{"name,dose\nRené,1.5\n\"a,\nb\",2\n",
                                       "\uFEFFname,dose\r\nRené,1.5\r\n\"a,\r\nb\",2",
                                       "name;dose\nRen\xE9;1,5\n\"a,\nb\";2\n",
                                       "sep=;\nname;dose\nRené;1,5\n;\n\n\"a,\nb\";2\n",
                                       ",name,dose\n0,René,1.5\n1,\"a,\nb\",2\n",
                                       "Doses,\n,\n name , dose \nRené, 1.5\n\"a,\nb\",2,,\n",
                                       utf16};
  for (const std::string& file : files) {
    const Table table = parse_csv(decode_text(file));
    EXPECT_EQ(table.columns, (Row{"name", "dose"})) << file;
    EXPECT_EQ(table.rows, (std::vector<Row>{{"René", "1.5"}, {"a,\nb", "2"}})) << file;
  }
}

TEST(Csv, BesideDecimalCommasAPointSetsThousandsApart) {
  EXPECT_EQ(parse_csv("a;b\n1.200;2,5\n1.200,75;0.125\n").rows,
            (std::vector<Row>{{"1200", "2.5"}, {"1200.75", "0.125"}}));
  EXPECT_EQ(parse_csv("a\tb\n1.200\t1,200\n").rows, (std::vector<Row>{{"1.200", "1,200"}}));
}

TEST(Csv, NamesTheLineOfAFault) {
  EXPECT_THAT([] { parse_csv("a,b\n1,2\n1,2,3\n"); }, throws_saying("line 3 has 3 values"));
  EXPECT_THAT([] { parse_csv("a,b\n1,\"2\n"); }, throws_saying("line 2: a quote is never closed"));
  EXPECT_THAT([] { parse_csv("a,a\n1,2\n"); }, throws_saying("two columns are named 'a'"));
  EXPECT_THAT([] { decode_text("PK\x03\x04"); }, throws_saying("save it as CSV"));
}

TEST(Csv, KeepsFormulasAsTextButNumbersAsNumbers) {
  const Row row{"=1+1", "-0.5", "- a list", " @x", "say \"hi\""};
  EXPECT_EQ(written(row, Formulas::defused), "'=1+1,-0.5,'- a list,\"' @x\",\"say \"\"hi\"\"\"\n");
  EXPECT_EQ(parse_csv("a,b,c,d,e\n" + written(row, Formulas::untouched)).rows.at(0), row);
}

TEST(Encoding, RepairsEachBrokenSequenceOnce) {
  // The example of section 3.9 of the Unicode standard.
  EXPECT_EQ(repair_utf8("\x61\xF1\x80\x80\xE1\x80\xC2\x62\x80\x63\x80\xBF\x64"),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
}

}  // namespace
}  // namespace patchsweep
