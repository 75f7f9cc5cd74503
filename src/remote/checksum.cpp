#include "src/remote/checksum.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <memory>
#include <vector>

#include "src/base/hash.h"
#include "src/base/log.h"
#include "src/base/strings.h"

namespace patchsweep {
namespace {

std::string digest_file(const fs::path& path, const EVP_MD* algorithm, std::string_view preamble) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit_ex(context.get(), algorithm, nullptr);
  EVP_DigestUpdate(context.get(), preamble.data(), preamble.size());
  const File file(path, O_RDONLY);
  std::vector<char> chunk(1 << 22);
  for (int64_t offset = 0, size = file.size(); offset < size; offset += std::ssize(chunk)) {
    const int64_t count = std::min<int64_t>(std::ssize(chunk), size - offset);
    file.read_at(offset, chunk.data(), count);
    EVP_DigestUpdate(context.get(), chunk.data(), count);
  }
  std::vector<unsigned char> digest(EVP_MD_size(algorithm));
  EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

std::string sha256_of_file(const fs::path& path) { return digest_file(path, EVP_sha256(), ""); }

std::string git_sha1_of_file(const fs::path& path) {
  return digest_file(path, EVP_sha1(), fmt::format("blob {}{}", fs::file_size(path), '\0'));
}

bool is_hex(std::string_view text, size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string known_sha256(const fs::path& path) {
  const fs::path real = fs::canonical(path);
  if (real.parent_path().filename() == "blobs" && is_hex(real.filename().string(), 64))
    return real.filename();

  const auto size = static_cast<int64_t>(fs::file_size(real));
  const Digest stamp =
      Hasher().add(real.string(), size, fs::last_write_time(real).time_since_epoch().count()).digest();
  const fs::path memo = patchsweep_home() / "hashes" / stamp.hex();
  if (fs::exists(memo)) {
    if (std::string remembered = read_file(memo); is_hex(remembered, 64)) return remembered;
  }
  if (size > int64_t{1} << 30) log_info("hashing {} ({}), once", path.string(), format_bytes(size));
  std::string hash = sha256_of_file(real);
  try {
    fs::create_directories(memo.parent_path());
    real_disk().replace(memo, hash, Readers::as_umask_allows);
  } catch (const std::exception& error) {
    log_warning("the hash of {} will be computed again next time: {}", path.string(), error.what());
  }
  return hash;
}

}  // namespace patchsweep
