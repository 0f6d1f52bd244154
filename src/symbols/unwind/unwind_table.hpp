#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "symbols/elf_image.hpp"
#include "symbols/unwind/rule.hpp"

namespace perfhook::symbols::detail {

/// For each byte of a file's code, how to find the caller. <perfhook/detail/layouts.h> has the
/// layout; a position is an offset in the file.
class UnwindTable {
 public:
  using DebugFile = std::function<std::optional<ElfImage>()>;

  /// `debug_file` is asked for only if the image describes less than half of its code. Throws
  /// invalid_argument for damage, not_supported for another machine's code, and limit_reached if
  /// the table would be larger than `most_bytes`.
  UnwindTable(const ElfImage& image, size_t most_bytes, const DebugFile& debug_file = {});

  [[nodiscard]] std::span<const uint32_t> words() const noexcept { return words_; }
  /// The word at which the index starts.
  [[nodiscard]] uint32_t index() const noexcept { return index_; }
  /// No position from here on has a rule, or may be looked up in words().
  [[nodiscard]] uint32_t end() const noexcept { return end_; }
  [[nodiscard]] Rule rule_at(uint64_t position) const;

 private:
  void build(const ElfImage& image, size_t most_words, const DebugFile& debug_file);

  std::vector<uint32_t> words_;
  uint32_t index_ = 0;
  uint32_t end_ = 0;
};

inline uint32_t perfhook_table_word(const UnwindTable* table, uint32_t index) {
  return table->words()[index];
}

}  // namespace perfhook::symbols::detail
