#pragma once

#include <perfhook/bpf/stack_reader.hpp>

#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "measure/frame/task_keys.hpp"
#include "measure/values/hook_values.hpp"
#include "profile/model/frame_table.hpp"

namespace perfhook::bpf::detail {

/// The reader's side of hit_key.bpf.h: lays out the keys that a user named, and decodes them.
/// Different keys can decode alike, so merge the rows afterwards.
class HitKeys {
 public:
  /// A hit is one moment. A call has the values of both its entry and its return.
  enum class Of { hit, call };

  /// Throws, with near matches, for a key that the hook cannot give.
  HitKeys(const Hook& hook, const Target& target, const std::vector<std::string>& names,
          Of subject);

  [[nodiscard]] bool empty() const noexcept { return names_.empty(); }
  [[nodiscard]] bool reads_context() const noexcept { return !parts_.empty(); }
  [[nodiscard]] bool has_stack() const noexcept { return has_stack_; }
  /// The 64-bit words that a key takes.
  [[nodiscard]] uint32_t words() const noexcept { return words_; }
  /// Sets the constants of an object that includes hit_key.bpf.h.
  void configure(ObjectSpec& spec) const;

  /// Call it between reading keys and decoding them, and about once a second.
  void refresh() {
    task_.refresh();
    table_ = {};
  }
  /// `stacks` is needed if has_stack().
  Value decode(std::span<const std::byte> key, StackReader* stacks = nullptr);
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Part {
    HookValue value;
    uint32_t word = 0;
    uint32_t bytes = 0;
    /// Of a value whose type is not declared: the upper half that came with each lower half.
    std::unordered_map<uint32_t, uint32_t> upper_halves;
    bool is_doubted = false;
  };

  void lay_out(uint32_t most_words);
  void look_for_unused_bits(Part& part, uint64_t bits);
  Value decode_stack(StackReader& stacks, const StackId& id);
  Value decode_part(Part& part, std::span<const std::byte> key);

  std::vector<std::string> names_;
  TaskKeys task_;
  uint32_t task_words_ = 0;
  /// In the order of their names.
  std::vector<Part> parts_;
  bool has_stack_ = false;
  /// Kept only until refresh(), since it holds on to files and a JIT's names change.
  profile::detail::FrameTable table_;
  uint32_t stack_word_ = 0;
  uint32_t words_ = 0;
  std::set<std::string> value_notes_;
};

}  // namespace perfhook::bpf::detail
