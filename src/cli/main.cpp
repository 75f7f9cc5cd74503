#include "src/cli/commands.h"

int main(int count, char** arguments) {
  return static_cast<int>(patchsweep::report_errors([&] { return patchsweep::dispatch(count, arguments); }));
}
