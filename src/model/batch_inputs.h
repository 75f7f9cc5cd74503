#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace patchsweep::model {

class BatchInputs;

// One of the lists in a `BatchInputs`.
template <class Entry>
struct InputList {
  const BatchInputs* inputs = nullptr;
  int64_t offset = 0;  // in bytes
  int64_t size = 0;

  std::span<const Entry> on_host() const;
  const Entry* on_device() const;
};

// All the small lists of a forward pass in one buffer, so that they reach a GPU in one copy.
class BatchInputs {
 public:
  template <class Entry>
  InputList<Entry> add(const std::vector<Entry>& entries) {
    static_assert(alignof(Entry) == 4, "entries are made of 32-bit numbers, which keeps every list aligned");
    const InputList<Entry> list{this, std::ssize(bytes_), std::ssize(entries)};
    const std::span<const std::byte> added = std::as_bytes(std::span(entries));
    bytes_.insert(bytes_.end(), added.begin(), added.end());
    add_to_shape(list.size);
    return list;
  }

  // The shape holds each list's size, and any other number that decides which kernels run. Two passes of one
  // shape differ only in the lists' contents, so one CUDA graph serves both.
  void add_to_shape(int64_t number) { shape_.push_back(number); }
  const std::vector<int64_t>& shape() const { return shape_; }

  std::span<const std::byte> bytes() const { return bytes_; }

  // Set by the backend that has made the copy.
  const std::byte* device_copy = nullptr;

 private:
  std::vector<std::byte> bytes_;
  std::vector<int64_t> shape_;
};

template <class Entry>
std::span<const Entry> InputList<Entry>::on_host() const {
  if (size == 0) return {};
  return {reinterpret_cast<const Entry*>(inputs->bytes().data() + offset), static_cast<size_t>(size)};
}

template <class Entry>
const Entry* InputList<Entry>::on_device() const {
  return size == 0 ? nullptr : reinterpret_cast<const Entry*>(inputs->device_copy + offset);
}

}  // namespace patchsweep::model
