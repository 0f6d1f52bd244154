#include "bpf/loader/type_excerpt.hpp"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <perfhook/bpf/plain.hpp>

#include <memory>

#include "base/text.hpp"
#include "bpf/loader/elf_file.hpp"
#include "bpf/loader/kernel_types.hpp"
#include "bpf/loader/libbpf_log.hpp"

namespace perfhook::bpf::detail {
namespace {

// `struct bpf_core_relo`, with room for kinds that the enum lacks.
struct Relocation {
  uint32_t instruction, type, access, kind;
};

// In .BTF.ext, the size of a record is followed by a list of records for each section of code.
// libbpf refuses a section that is damaged.
std::vector<Relocation> relocations_in(std::span<const std::byte> extension) {
  struct Header {
    uint32_t magic, size, functions, functions_size, lines, lines_size, start, relocations_size;
  };
  struct List {
    uint32_t section, count;
  };
  if (extension.size() < sizeof(Header)) return {};
  const auto header = read_plain<Header>(extension.data());
  const size_t start = size_t{header.size} + header.start;
  if (header.size < sizeof header || header.relocations_size < sizeof(uint32_t) ||
      start + header.relocations_size > extension.size()) {
    return {};
  }
  const size_t record_size = read_plain<uint32_t>(&extension[start]);
  auto rest = extension.subspan(start, header.relocations_size).subspan(sizeof(uint32_t));
  std::vector<Relocation> relocations;
  while (rest.size() >= sizeof(List)) {
    const auto list = read_plain<List>(rest.data());
    rest = rest.subspan(sizeof list);
    if (record_size < sizeof(Relocation) || list.count > rest.size() / record_size) return {};
    for (uint32_t i = 0; i < list.count; ++i, rest = rest.subspan(record_size)) {
      relocations.push_back(read_plain<Relocation>(rest.data()));
    }
  }
  return relocations;
}

// Empty if any relocation needs more than an excerpt has: a type's id, or what a pointer leads to.
std::set<TypeName> types_relocated_in(std::span<const std::byte> elf) {
  const std::vector<Relocation> relocations = relocations_in(find_section(elf, ".BTF.ext"));
  if (relocations.empty()) return {};
  const auto section = find_section(elf, ".BTF");
  const LibbpfLog quiet;
  const std::unique_ptr<btf, void (*)(btf*)> own{
      btf__new(section.data(), static_cast<uint32_t>(section.size())), btf__free};
  if (!own) return {};
  std::set<TypeName> names;
  for (const Relocation& relocation : relocations) {
    if (relocation.kind == BPF_CORE_TYPE_ID_LOCAL) continue;
    const btf_type* type = btf__type_by_id(own.get(), relocation.type);
    if (type == nullptr || relocation.kind == BPF_CORE_TYPE_ID_TARGET ||
        relocation.kind > BPF_CORE_ENUMVAL_VALUE) {
      return {};
    }
    // "task_struct___old" stands for task_struct.
    const std::string_view name = btf__name_by_offset(own.get(), type->name_off);
    const auto wanted = TypeName::of(*type, name.substr(0, name.rfind("___")));
    if (!wanted || wanted->name.empty() || wanted->name.ends_with('_')) return {};
    names.insert(*wanted);
  }
  return names;
}

}  // namespace

TypeExcerpt::TypeExcerpt(std::span<const std::byte> elf) {
  const std::set<TypeName> names = types_relocated_in(elf);
  if (names.empty()) return;
  const auto kernel = KernelTypes::read();
  const auto bytes = kernel ? kernel->excerpt(names) : std::nullopt;
  if (!bytes) return;
  sys::Fd file{::memfd_create("perfhook-types", MFD_CLOEXEC)};
  path_ = formatted("/proc/thread-self/fd/{}", file.get());
  if (file && ::write(file.get(), bytes->data(), bytes->size()) == std::ssize(*bytes) &&
      ::access(path_.c_str(), R_OK) == 0) {
    file_ = std::move(file);
  }
}

}  // namespace perfhook::bpf::detail
