#pragma once

#include <perfhook/bpf/value.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct btf;

namespace perfhook::bpf::detail {

struct Layout;
using LayoutPtr = std::shared_ptr<const Layout>;

/// A BTF type, checked once and copied out, so that decoding needs neither libbpf nor more checks:
/// every part lies within `size`, and nesting is bounded.
struct Layout {
  enum class Form { opaque, boolean, integer, enumeration, real, pointer, text, array, record };
  struct Member {
    std::string name;
    size_t bit_offset = 0;
    size_t bit_size = 0;  ///< 0 unless it is a bitfield.
    LayoutPtr layout;
  };
  struct Enumerator {
    std::string name;
    uint64_t bits = 0;  ///< Sign-extended.
  };

  Form form = Form::opaque;
  std::string name;
  size_t size = 0;
  bool is_signed = false;
  bool is_volatile = false;
  std::vector<Enumerator> enumerators;
  LayoutPtr element;
  size_t count = 0;
  /// Those of anonymous structs and unions included. A section's members are its variables.
  std::vector<Member> members;
  size_t height = 1;
  size_t decoded_values = 1;

  [[nodiscard]] const Member* member(std::string_view wanted) const;
};

/// Opaque, of `size` bytes, if there is no such type, or it is malformed, of another size or has
/// too many values. Without a `size`, the type's own is taken. Throws if it nests too deeply.
LayoutPtr read_layout(const btf* types, uint32_t id, std::optional<size_t> size = {});
LayoutPtr opaque_layout(size_t size);
/// For maps whose contents the kernel fixes, and which therefore come without BTF.
LayoutPtr unsigned_layout(size_t size);
LayoutPtr address_list_layout(size_t size);

Value decode(const Layout& layout, const std::byte* bytes);
/// `attempt` starts the message if the value does not fit: "cannot set 'x'".
std::vector<std::byte> encode(const Layout& layout, const Value& value, const std::string& attempt);
/// What `text` means for a variable of this type.
Value parse_value(const Layout& layout, std::string_view text, const std::string& attempt);
/// Zeroes all that decode() ignores, which includes whatever follows the end of a string.
void normalize(const Layout& layout, std::span<std::byte> bytes);

}  // namespace perfhook::bpf::detail
