#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace patchsweep::text {

// The bytes from `begin` up to, but not including, `end`.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  bool overlaps(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  bool operator==(const ByteRange&) const = default;
};

// Text whose every byte carries a tag. Tags follow their bytes through a chat template, whatever it trims or
// joins, so that an inserted value is found again by where it came from and not by what it says.
class TracedText {
 public:
  using Tag = int32_t;
  static constexpr Tag untagged = 0;

  TracedText() = default;
  explicit TracedText(std::string text, Tag tag = untagged)
      : text_(std::move(text)), tags_(text_.size(), tag) {}

  const std::string& text() const { return text_; }
  size_t size() const { return text_.size(); }

  TracedText& operator+=(const TracedText& other) {
    text_ += other.text_;
    tags_.insert(tags_.end(), other.tags_.begin(), other.tags_.end());
    return *this;
  }

  TracedText slice(ByteRange range) const {
    TracedText part;
    part.text_ = text_.substr(range.begin, range.size());
    part.tags_.assign(tags_.begin() + range.begin, tags_.begin() + range.end);
    return part;
  }

  // The same bytes, spelled another way.
  TracedText respelled(std::string text) const {
    TracedText result(std::move(text), tags_.empty() ? untagged : std::ranges::max(tags_));
    if (result.size() == size()) result.tags_ = tags_;
    return result;
  }

  struct Run {
    Tag tag;
    ByteRange range;
  };

  // The longest stretches of one tag, in order.
  std::vector<Run> runs() const {
    std::vector<Run> found;
    for (size_t i = 0; i < tags_.size(); ++i) {
      if (found.empty() || found.back().tag != tags_[i]) found.push_back({tags_[i], {i, i}});
      ++found.back().range.end;
    }
    return found;
  }

 private:
  std::string text_;
  std::vector<Tag> tags_;
};

}  // namespace patchsweep::text
