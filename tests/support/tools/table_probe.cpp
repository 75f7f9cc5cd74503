// Reads many tables in one process, for the property test.
// Each line of input is [path, expected column...] in JSON, and each line of output says what was read.

#include <iostream>

#include "src/io/json.h"
#include "src/io/tables/table_file.h"

namespace patchsweep::io {
namespace {

Json describe_table(const Row& request) {
  try {
    const FileTable file =
        read_table(request.front(), {.expected_columns = {request.begin() + 1, request.end()}});
    Json read{{"columns", file.table.columns}, {"rows", file.table.rows}, {"doubts", Json::object()}};
    for (const auto& [column, doubt] : file.doubts) read["doubts"][file.table.columns[column]] = doubt;
    return read;
  } catch (const InputError& error) {
    return {{"refusal", error.what()}};
  }
}

ExitStatus answer_requests() {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << describe_table(parse_json(line)).dump() << '\n';
  return ExitStatus::finished;
}

}  // namespace
}  // namespace patchsweep::io

int main() { return static_cast<int>(patchsweep::report_errors(patchsweep::io::answer_requests)); }
