#pragma once

#include "src/io/files.h"

namespace patchsweep::remote {

// The part of a blob that has arrived. A lock does not reach from node to node on every file system, so
// several processes may download one blob at once. Each therefore writes to a file of its own.
class PartialDownload {
 public:
  // Starts with a copy of the longest part that any download has left.
  explicit PartialDownload(const fs::path& blob);
  PartialDownload(const PartialDownload&) = delete;
  PartialDownload& operator=(const PartialDownload&) = delete;

  // Leaves what has arrived under the name that huggingface_hub gives it, for the next try.
  ~PartialDownload();

  io::File& file() { return file_; }

  // Removes every part of the blob, once the blob is whole or the parts have proved wrong.
  void remove_all_parts() const;

 private:
  fs::path blob_;
  io::File file_;
};

}  // namespace patchsweep::remote
