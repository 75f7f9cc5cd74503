// Loaded into a program, this plays NFS over quota: closing a merged results file loses its end, and only
// then says so.

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

extern "C" int close(int descriptor) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  const bool has_path = readlink(link.c_str(), path.data(), path.size() - 1) > 0;
  const bool is_lost =
      has_path && std::string(path.data()).ends_with("results.h5.partial") && ftruncate(descriptor, 100) == 0;
  const auto result = static_cast<int>(syscall(SYS_close, descriptor));
  if (!is_lost) return result;
  errno = EDQUOT;
  return -1;
}
