#include "src/store/hdf5/sealed_file.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "src/base/error.h"
#include "src/base/hash.h"

namespace patchsweep::store {
namespace {

constexpr int64_t page_bytes = 4096;
constexpr int64_t sum_bytes = sizeof(uint64_t);
constexpr int64_t bytes_at_once = 256 * page_bytes;

struct Footer {
  int64_t size;
  int64_t sealed_at;
  uint64_t checksum;

  uint64_t expected_checksum() const { return Hasher().add("seal", size, sealed_at).digest().low; }
};
constexpr int64_t footer_bytes = sizeof(Footer);

int64_t pages_in(int64_t bytes) { return (bytes + page_bytes - 1) / page_bytes; }

std::string sums_of(std::string_view pages) {
  std::string sums;
  for (size_t at = 0; at < pages.size(); at += page_bytes) {
    const uint64_t sum = hash_bytes(pages.substr(at, page_bytes)).low;
    sums.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  }
  return sums;
}

std::string bytes_at(const io::File& file, int64_t offset, int64_t count) {
  std::string bytes(count, '\0');
  file.read_at(offset, bytes.data(), count);
  return bytes;
}

fs::file_time_type file_time_of(int64_t seconds) {
  return std::chrono::file_clock::from_sys(std::chrono::sys_seconds(std::chrono::seconds(seconds)));
}

}  // namespace

SealedFile::SealedFile(const fs::path& path) : file_(path, O_RDONLY), size_(file_.size()) {
  if (size_ < footer_bytes) return;
  Footer footer{};
  file_.read_at(size_ - footer_bytes, reinterpret_cast<char*>(&footer), footer_bytes);
  if (footer.checksum != footer.expected_checksum() ||
      footer.size + pages_in(footer.size) * sum_bytes + footer_bytes != size_)
    return;
  size_ = footer.size;
  sealed_at_ = footer.sealed_at;
}

SealedFile::SealedFile(const fs::path& path, io::Disk& disk)
    : file_(path, O_RDWR | O_CREAT | O_TRUNC), disk_(&disk) {}

void SealedFile::read(int64_t offset, char* into, int64_t count) const {
  const int64_t end = std::clamp(size_, offset, offset + count);
  std::fill(into + (end - offset), into + count, '\0');
  if (!has_seal()) {
    file_.read_at(offset, into, end - offset);
    return;
  }
  for (int64_t first = offset / page_bytes * page_bytes; first < end && offset < end;
       first += bytes_at_once) {
    const int64_t last = std::min({first + bytes_at_once, pages_in(end) * page_bytes, size_});
    const std::string pages = bytes_at(file_, first, last - first);
    if (sums_of(pages) !=
        bytes_at(file_, size_ + first / page_bytes * sum_bytes, pages_in(last - first) * sum_bytes))
      throw Damaged("bytes {} to {} fail their checksum", first, last - 1);
    const int64_t from = std::max(first, offset);
    std::memcpy(into + (from - offset), pages.data() + (from - first), std::min(last, end) - from);
  }
}

void SealedFile::write(int64_t offset, std::string_view bytes) noexcept {
  if (failure_) return;
  try {
    disk_->write(file_, offset, bytes);
    size_ = std::max(size_, offset + std::ssize(bytes));
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void SealedFile::extend_to(int64_t size) noexcept {
  constexpr char zero = 0;
  if (size > size_) write(size - 1, {&zero, 1});
}

void SealedFile::check_writes() const {
  if (failure_) std::rethrow_exception(failure_);
}

void SealedFile::seal() {
  check_writes();
  std::string seal;
  for (int64_t first = 0; first < size_; first += bytes_at_once)
    seal += sums_of(bytes_at(file_, first, std::min(bytes_at_once, size_ - first)));
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  Footer footer{.size = size_, .sealed_at = now.time_since_epoch().count()};
  footer.checksum = footer.expected_checksum();
  disk_->write(file_, size_, seal.append(reinterpret_cast<const char*>(&footer), sizeof footer));
  disk_->finish(file_);
  std::error_code only_slower;
  fs::last_write_time(file_.path(), file_time_of(footer.sealed_at), only_slower);
}

bool SealedFile::is_as_sealed() const {
  return has_seal() && fs::last_write_time(file_.path()) == file_time_of(*sealed_at_);
}

void SealedFile::verify() const {
  std::string bytes(bytes_at_once, '\0');
  for (int64_t first = 0; first < size_; first += bytes_at_once) read(first, bytes.data(), bytes_at_once);
}

}  // namespace patchsweep::store
