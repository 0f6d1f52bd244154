#include "bpf/loader/kernel_types.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <perfhook/bpf/plain.hpp>

#include <algorithm>
#include <bitset>
#include <unordered_map>

namespace perfhook::bpf::detail {
namespace {

// With the items that follow it. 0 for a kind that is newer than this code.
size_t record_size(const btf_type& type) {
  const auto with = [](size_t bytes) { return sizeof(btf_type) + bytes; };
  switch (btf_kind(&type)) {
    case BTF_KIND_PTR:
    case BTF_KIND_FWD:
    case BTF_KIND_TYPEDEF:
    case BTF_KIND_VOLATILE:
    case BTF_KIND_CONST:
    case BTF_KIND_RESTRICT:
    case BTF_KIND_FUNC:
    case BTF_KIND_FLOAT:
    case BTF_KIND_TYPE_TAG:
      return with(0);
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG:
      return with(sizeof(uint32_t));
    case BTF_KIND_ARRAY:
      return with(sizeof(struct btf_array));
    case BTF_KIND_ENUM:
    case BTF_KIND_FUNC_PROTO:
      return with(btf_vlen(&type) * sizeof(btf_param));
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_DATASEC:
    case BTF_KIND_ENUM64:
      return with(btf_vlen(&type) * sizeof(btf_member));
    default:
      return 0;
  }
}

// sysfs gives a page for each call.
bool read_to_fill(const sys::Fd& file, std::span<std::byte> room) {
  while (!room.empty()) {
    const ssize_t got = ::read(file.get(), room.data(), room.size());
    if (got <= 0) return false;
    room = room.subspan(static_cast<size_t>(got));
  }
  return true;
}

}  // namespace

class KernelTypes::Copier {
 public:
  explicit Copier(const KernelTypes& source) : source_(&source) {}

  uint32_t copy(uint32_t id) {  // NOLINT(misc-no-recursion): as deep as the kernel's structs nest
    if (id == 0) return 0;
    if (const auto known = ids_.find(id); known != ids_.end()) return known->second;
    const btf_type* original = source_->types_.at(id);
    std::vector<uint32_t> record(record_size(*original) / sizeof(uint32_t));
    std::memcpy(record.data(), original, record_size(*original));
    auto* type = reinterpret_cast<btf_type*>(record.data());
    const size_t items = btf_vlen(type);

    rename(type->name_off);
    if (btf_is_ptr(type)) {
      type->type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
      type->type = copy(type->type);
    } else if (btf_is_array(type)) {
      btf_array(type)->type = copy(btf_array(type)->type);
      btf_array(type)->index_type = copy(btf_array(type)->index_type);
    } else if (btf_is_composite(type)) {
      for (btf_member& member : std::span(btf_members(type), items)) {
        rename(member.name_off);
        member.type = copy(member.type);
      }
    } else if (btf_is_enum(type)) {
      for (auto& value : std::span(btf_enum(type), items)) rename(value.name_off);
    } else if (btf_is_enum64(type)) {
      for (auto& value : std::span(btf_enum64(type), items)) rename(value.name_off);
    }
    records_.insert(records_.end(), record.begin(), record.end());
    return ids_.emplace(id, static_cast<uint32_t>(ids_.size() + 1)).first->second;
  }

  [[nodiscard]] std::vector<std::byte> file() const {
    const auto types = std::as_bytes(std::span(records_));
    const auto types_size = static_cast<uint32_t>(types.size());
    const btf_header header{.magic = BTF_MAGIC,
                            .version = BTF_VERSION,
                            .hdr_len = sizeof header,
                            .type_len = types_size,
                            .str_off = types_size,
                            .str_len = static_cast<uint32_t>(names_.size())};
    std::vector<std::byte> bytes;
    for (const auto part : {bytes_of(header), types, std::as_bytes(std::span(names_))}) {
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
    return bytes;
  }

 private:
  void rename(uint32_t& offset) {
    if (offset == 0) return;
    const char* name = source_->names_ + offset;
    offset = static_cast<uint32_t>(names_.size());
    names_.append(name) += '\0';
  }

  const KernelTypes* source_;
  std::unordered_map<uint32_t, uint32_t> ids_;
  std::vector<uint32_t> records_;
  std::string names_{'\0'};
};

std::optional<TypeName> TypeName::of(const btf_type& type, std::string_view name) {
  if (btf_is_any_enum(&type)) return TypeName{BTF_KIND_ENUM, std::string(name)};
  if (btf_is_composite(&type)) return TypeName{btf_kind(&type), std::string(name)};
  return std::nullopt;
}

std::optional<KernelTypes> KernelTypes::read() {
  const sys::Fd file{::open(kernel_types_path, O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  const auto size = static_cast<size_t>(status.st_size);
  KernelTypes kernel;
  kernel.mapped_ = sys::Mapping::private_view(file.get(), size);  // From Linux 6.16.
  if (!kernel.mapped_) kernel.copied_.resize(size);
  if (!read_to_fill(file, kernel.copied_) ||
      !kernel.index(kernel.mapped_ ? kernel.mapped_.bytes() : kernel.copied_)) {
    return std::nullopt;
  }
  return kernel;
}

bool KernelTypes::index(std::span<const std::byte> file) {
  if (file.size() < sizeof(btf_header)) return false;
  const auto header = read_plain<btf_header>(file.data());
  const size_t types_start = size_t{header.hdr_len} + header.type_off;
  const size_t names_start = size_t{header.hdr_len} + header.str_off;
  if (header.magic != BTF_MAGIC || types_start + header.type_len > names_start ||
      names_start + header.str_len > file.size()) {
    return false;
  }
  names_ = reinterpret_cast<const char*>(file.data() + names_start);
  types_.reserve(header.type_len / sizeof(btf_type) + 1);
  static constexpr btf_type void_type{};
  types_.push_back(&void_type);
  for (auto rest = file.subspan(types_start, header.type_len); rest.size() >= sizeof(btf_type);) {
    const auto* type = reinterpret_cast<const btf_type*>(rest.data());
    const size_t size = record_size(*type);
    if (size == 0 || size > rest.size()) return false;
    types_.push_back(type);
    rest = rest.subspan(size);
  }
  return true;
}

std::optional<std::vector<std::byte>> KernelTypes::excerpt(const std::set<TypeName>& names) const {
  std::bitset<256> initials;
  for (const TypeName& wanted : names) initials.set(static_cast<uint8_t>(wanted.name[0]));
  Copier copier{*this};
  std::set<TypeName> missing = names;
  // Several types may have one name. libbpf compares them, so it gets them all.
  for (uint32_t id = 1; id < types_.size(); ++id) {
    const btf_type& type = *types_[id];
    if (!btf_is_composite(&type) && !btf_is_any_enum(&type)) continue;
    const char* name = names_ + type.name_off;
    if (!initials[static_cast<uint8_t>(*name)]) continue;
    if (const auto found = TypeName::of(type, name); found && names.contains(*found)) {
      copier.copy(id);
      missing.erase(*found);
    }
  }
  if (!missing.empty()) return std::nullopt;
  return copier.file();
}

std::optional<uint32_t> KernelTypes::find(const std::string& name, uint16_t kind) const {
  const auto found = std::find_if(types_.begin() + 1, types_.end(), [&](const btf_type* type) {
    return btf_kind(type) == kind && name == names_ + type->name_off;
  });
  if (found == types_.end()) return std::nullopt;
  return static_cast<uint32_t>(found - types_.begin());
}

}  // namespace perfhook::bpf::detail
