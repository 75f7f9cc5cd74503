#pragma once

#include <fmt/format.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace patchsweep {

enum class ExitStatus { finished = 0, failed = 1, bad_input = 2, work_left = 75 };

// A failure of the machine or the program.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A failure that the user can fix. Its message names the place, the cause and the fix.
class InputError : public Error {
 public:
  using Error::Error;
};

// The device had no room. A smaller batch may still fit.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// The device is broken for as long as this process lives, as after an ECC fault or an illegal address.
class DeviceFault : public Error {
 public:
  using Error::Error;
};

// No other work would fare better, so the run should save what it has and end.
class Halt : public Error {
 public:
  using Error::Error;
};

// A stored file is not as it was written.
class Damaged : public Error {
 public:
  using Error::Error;
};

// The work was told to break off.
class Cancelled : public Error {
 public:
  using Error::Error;
};

// Runs `body`, and puts `place` before the message of any InputError that it throws.
template <class Body>
auto at_place(std::string_view place, const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

// The fix for a name that is not among `known`: "did you mean 'x'?", or else the choices.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

// The `name` of each of some things, as `suggest` takes them.
template <class Things>
std::vector<std::string> names_of(const Things& things) {
  std::vector<std::string> names;
  names.reserve(things.size());
  for (const auto& thing : things) names.emplace_back(thing.name);
  return names;
}

// Runs a program's body, and turns what it throws into one logged message and an exit status.
ExitStatus report_errors(const std::function<ExitStatus()>& body) noexcept;

}  // namespace patchsweep
