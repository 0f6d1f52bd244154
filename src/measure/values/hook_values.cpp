#include "measure/values/hook_values.hpp"

#include <bpf/btf.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "bpf/loader/kernel_types.hpp"
#include "bpf/probe/syscall_format.hpp"
#include "bpf/uprobe/file_choice.hpp"
#include "bpf/uprobe/usdt_layout.hpp"
#include "symbols/elf_parts.hpp"

namespace perfhook::bpf::detail {
namespace {

using HookValues = std::vector<HookValue>;

// Offsets in struct pt_regs: x0 to x7, or rdi, rsi, rdx, rcx, r8 and r9.
std::vector<uint32_t> argument_registers() {
  if (this_machine == Machine::arm64) return {0, 8, 16, 24, 32, 40, 48, 56};
  return {112, 104, 96, 88, 72, 64};
}
constexpr uint32_t result_register = this_machine == Machine::arm64 ? 0 : 80;

std::optional<IntegerType> integer_type_named(std::string_view name) {
  constexpr std::array<std::pair<IntegerType, std::string_view>, 6> families{{
      {{2, true}, "short,s16,__s16"},
      {{2, false}, "unsigned short,u16,__u16,umode_t"},
      {{4, true}, "int,s32,__s32,pid_t,clockid_t,timer_t,key_t,key_serial_t,mqd_t,rwf_t"},
      {{4, false}, "unsigned int,unsigned,u32,__u32,uint32_t,uid_t,gid_t,qid_t"},
      {{8, true}, "long,s64,__s64,off_t,loff_t,ssize_t"},
      {{8, false}, "unsigned long,u64,__u64,uint64_t,size_t"},
  }};
  for (const std::string_view prefix : {"__data_loc ", "__rel_loc ", "const "}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  name = perfhook::detail::trim(name.substr(0, name.find('[')));
  if (name.find('*') != std::string_view::npos) return IntegerType{8, false};
  if (name.starts_with("enum ")) return IntegerType{4, false};
  for (const auto& [type, names] : families) {
    const std::vector<std::string_view> members = perfhook::detail::split(names, ',');
    if (std::find(members.begin(), members.end(), name) != members.end()) return type;
  }
  return std::nullopt;
}

HookValue value_of_field(const TracepointField& field) {
  const auto size = static_cast<uint32_t>(field.size());
  HookValue value{"field." + field.name(), static_cast<uint32_t>(field.offset())};
  if (field.layout() == FieldLayout::scalar && size <= sizeof(uint64_t)) {
    value.type = {size, field.is_signed()};
    return value;
  }
  value.type = integer_type_named(field.type()).value_or(IntegerType{1, false});
  value.is_list = !field.is_string();
  if (field.is_string()) value.flags |= PERFHOOK_PART_TEXT;
  if (field.layout() == FieldLayout::rel_loc) value.flags |= PERFHOOK_PART_RELATIVE;
  if (field.layout() == FieldLayout::rel_loc || field.layout() == FieldLayout::data_loc) {
    value.flags |= PERFHOOK_PART_LOCATED;
  } else {
    value.total_bytes = size;
  }
  return value;
}

HookValues values_of_record(const TracepointFormat& format) {
  HookValues values;
  size_t arguments = 0;
  for (const TracepointField& field : format.fields()) {
    HookValue value = value_of_field(field);
    if (format.category() != "syscalls") {
      // Nothing says how long such a list is.
      if (!value.is_list || field.size() != 0) values.push_back(std::move(value));
    } else if (!field.name().starts_with("__")) {
      // The record calls every argument 64 bits wide and unsigned, and holds the whole register.
      value.type = integer_type_named(field.type()).value_or(IntegerType{8, false});
      values.push_back(value);
      value.name =
          format.name().starts_with("sys_exit_") ? "retval" : formatted("arg{}", arguments++);
      values.push_back(std::move(value));
    }
  }
  return values;
}

struct Prototype {
  std::vector<IntegerType> arguments;
  std::optional<IntegerType> result;
};

const btf_type* without_aliases(const KernelTypes& types, uint32_t id) {
  const btf_type* type = &types.type(id);
  while (btf_is_mod(type) || btf_is_typedef(type)) type = &types.type(type->type);
  return type;
}

IntegerType integer_type_in(const KernelTypes& types, uint32_t id) {
  const btf_type* type = without_aliases(types, id);
  if (btf_is_ptr(type)) return {8, false};
  return {type->size,
          btf_is_int(type) ? (btf_int_encoding(type) & BTF_INT_SIGNED) != 0 : btf_is_enum(type)};
}

// Empty if the kernel does not describe it, or if its arguments do not take one register each.
std::optional<Prototype> kernel_prototype(const std::string& name, uint16_t kind) {
  const auto kernel = KernelTypes::read();
  const auto id = kernel ? kernel->find(name, kind) : std::nullopt;
  if (!id) return std::nullopt;
  const btf_type* type = without_aliases(*kernel, *id);
  type = without_aliases(*kernel, type->type);
  if (!btf_is_func_proto(type)) return std::nullopt;

  Prototype prototype;
  if (type->type != 0) prototype.result = integer_type_in(*kernel, type->type);
  if (prototype.result && prototype.result->bytes > sizeof(uint64_t)) return std::nullopt;
  for (const btf_param& parameter : std::span{btf_params(type), btf_vlen(type)}) {
    if (parameter.type == 0) return std::nullopt;  // "..."
    prototype.arguments.push_back(integer_type_in(*kernel, parameter.type));
    if (prototype.arguments.back().bytes > sizeof(uint64_t)) return std::nullopt;
  }
  return prototype;
}

HookValues values_of_function(const Hook& hook) {
  const std::vector<uint32_t> registers = argument_registers();
  const auto known = hook.kind() == Hook::Kind::kprobe
                         ? kernel_prototype(hook.name(), BTF_KIND_FUNC)
                         : std::nullopt;
  const Prototype prototype =
      known.value_or(Prototype{std::vector<IntegerType>(registers.size()), IntegerType{}});
  HookValues values;
  if (hook.is_return()) {
    if (prototype.result) values.push_back({"retval", result_register, *prototype.result});
    return values;
  }
  for (size_t i = 0; i < std::min(registers.size(), prototype.arguments.size()); ++i) {
    values.push_back({formatted("arg{}", i), registers[i], prototype.arguments[i]});
  }
  return values;
}

bool is_in_32_bit_code(const Hook& hook, const Target& target) {
  return hook.kind() == Hook::Kind::uprobe &&
         symbols::detail::image_of(open_user_file(hook.path(), target)).header().e_machine ==
             EM_386;
}

HookValues values_of_raw_tracepoint(const std::string& name) {
  constexpr size_t most_arguments = 12;
  // The prototype starts with a pointer that handlers do not get.
  const Prototype prototype =
      kernel_prototype("btf_trace_" + name, BTF_KIND_TYPEDEF)
          .value_or(Prototype{std::vector<IntegerType>(1 + most_arguments), std::nullopt});
  HookValues values;
  for (uint32_t i = 0; i + 1 < prototype.arguments.size(); ++i) {
    values.push_back({formatted("arg{}", i), i * 8, prototype.arguments[i + 1]});
  }
  return values;
}

// Only the arguments that can be read at every site. bpf_usdt_arg() widens each to 64 bits.
HookValues values_of_usdt(const Hook& hook, const Target& target) {
  const symbols::ElfFile file = open_user_file(hook.path(), target);
  std::vector<UsdtLayout> layouts;
  std::vector<std::string> unreadable;
  for (const symbols::UsdtSite& site : file.resolve_usdt(hook.category(), hook.name())) {
    layouts.push_back(parse_usdt_layout(site.arguments(), this_machine, unreadable));
  }
  HookValues values;
  for (uint32_t i = 0; i < UsdtLayout{}.arguments.size(); ++i) {
    bool is_everywhere = true;
    bool is_signed = false;
    for (const UsdtLayout& layout : layouts) {
      const UsdtArgument& argument = layout.arguments.at(i);
      is_everywhere = is_everywhere && static_cast<int>(i) < layout.count &&
                      argument.place != UsdtArgument::Place::unreadable;
      is_signed = is_signed || argument.is_signed;
    }
    if (is_everywhere) values.push_back({formatted("arg{}", i), i, {8, is_signed}});
  }
  return values;
}

}  // namespace

HookValues values_of(const Hook& hook, const Target& target) {
  switch (hook.kind()) {
    case Hook::Kind::tracepoint:
      return values_of_record(TracepointFormat::find(hook.category(), hook.name()));
    case Hook::Kind::syscall:
      return values_of_record(syscall_format(hook.name(), hook.is_return()));
    case Hook::Kind::raw_tracepoint:
      return values_of_raw_tracepoint(hook.name());
    case Hook::Kind::kprobe:
    case Hook::Kind::uprobe:
      if (!is_in_32_bit_code(hook, target)) return values_of_function(hook);
      // Its arguments are on the stack.
      return hook.is_return() ? HookValues{{"retval", result_register, {4, true}}} : HookValues{};
    case Hook::Kind::usdt:
      return values_of_usdt(hook, target);
    case Hook::Kind::event:
    case Hook::Kind::bound:
      break;
  }
  return {};
}

}  // namespace perfhook::bpf::detail
