#pragma once

#include <cstdint>
#include <iterator>
#include <map>

namespace perfhook::symbols::detail {

/// Values on ranges of addresses, where a later range replaces what it overlaps.
template <class Value>
class RangeMap {
 public:
  struct Piece {
    uint64_t end = 0;
    Value value;
  };

  void paint(uint64_t start, uint64_t end, Value value) {
    if (start >= end) return;
    split_at(start);
    split_at(end);
    const auto after = pieces_.erase(pieces_.lower_bound(start), pieces_.lower_bound(end));
    pieces_.emplace_hint(after, start, Piece{end, std::move(value)});
  }

  [[nodiscard]] const Value* find(uint64_t address) const {
    const auto after = pieces_.upper_bound(address);
    if (after == pieces_.begin() || std::prev(after)->second.end <= address) return nullptr;
    return &std::prev(after)->second.value;
  }

  /// By their starts.
  [[nodiscard]] const std::map<uint64_t, Piece>& pieces() const noexcept { return pieces_; }

 private:
  void split_at(uint64_t address) {
    const auto after = pieces_.lower_bound(address);
    if (after == pieces_.begin()) return;
    Piece& before = std::prev(after)->second;
    if (before.end <= address) return;
    pieces_.emplace_hint(after, address, before);
    before.end = address;
  }

  std::map<uint64_t, Piece> pieces_;
};

}  // namespace perfhook::symbols::detail
