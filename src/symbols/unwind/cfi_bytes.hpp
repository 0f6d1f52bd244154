#pragma once

#include <cstdint>
#include <cstring>

namespace perfhook::symbols::detail {

/// Thrown for call frame information that is not valid. The table's builder names the file.
struct DamagedCfi {
  const char* problem;
};

/// Reads the numbers of call frame information, and never beyond their end.
class CfiBytes {
 public:
  CfiBytes() = default;
  CfiBytes(const uint8_t* start, const uint8_t* end) : at_(start), end_(end) {}

  [[nodiscard]] const uint8_t* position() const noexcept { return at_; }
  [[nodiscard]] bool empty() const noexcept { return at_ >= end_; }
  [[nodiscard]] size_t size() const noexcept { return empty() ? 0 : end_ - at_; }

  CfiBytes take(uint64_t count) {
    if (count > size()) throw DamagedCfi{"an entry is cut short"};
    at_ += count;
    return {at_ - count, at_};
  }
  uint8_t byte() {
    if (at_ >= end_) throw DamagedCfi{"an entry is cut short"};
    return *at_++;
  }
  template <class Number>
  Number fixed() {
    Number number{};
    std::memcpy(&number, take(sizeof number).at_, sizeof number);
    return number;
  }
  uint64_t uleb() { return leb(false); }
  /// In two's complement, so that sums and products of damaged values wrap.
  uint64_t sleb() { return leb(true); }

 private:
  uint64_t leb(bool is_signed) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint64_t part = byte();
      number |= (part & 0x7f) << shift;
      if ((part & 0x80) != 0) continue;
      const bool is_negative = is_signed && (part & 0x40) != 0 && shift + 7 < 64;
      return is_negative ? number | ~uint64_t{0} << (shift + 7) : number;
    }
    throw DamagedCfi{"a number is too long"};
  }

  const uint8_t* at_ = nullptr;
  const uint8_t* end_ = nullptr;
};

}  // namespace perfhook::symbols::detail
