#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perfhook::symbols {

class KernelSymbol {
 public:
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// Empty for the kernel itself, and "bpf" for a BPF program.
  [[nodiscard]] const std::string& module() const noexcept { return module_; }
  /// Empty where the kernel hides its addresses from the caller.
  [[nodiscard]] std::optional<uint64_t> address() const noexcept { return address_; }
  [[nodiscard]] bool is_function() const noexcept { return is_function_; }

 private:
  friend class KernelSymbols;
  std::string name_, module_;
  std::optional<uint64_t> address_;
  bool is_function_ = false;
};

/// The running kernel's symbols, with its modules and BPF programs.
///
///     KernelSymbols kernel;
///     for (const KernelSymbol& s : kernel.functions("vfs_*")) use(s.name());
///
/// The kernel takes tens of milliseconds to print its list, so it is read once, on first use, and
/// only as far as a question needs. Calls throw if it cannot be read. One thread at a time.
class KernelSymbols {
 public:
  /// `proc` is the folder that holds `kallsyms` and `modules`.
  explicit KernelSymbols(std::string proc = "/proc");
  KernelSymbols(KernelSymbols&&) noexcept;
  KernelSymbols& operator=(KernelSymbols&&) noexcept;
  ~KernelSymbols();

  /// Every function or variable of exactly this name: static ones may share it.
  [[nodiscard]] std::vector<KernelSymbol> find(std::string_view name) const;
  /// The functions that match a shell pattern, in the kernel's order, namesakes included.
  /// The padding before a function (`__pfx_`, `__cfi_`) is left out; clones and cold parts are not.
  [[nodiscard]] std::vector<KernelSymbol> functions(std::string_view pattern = "*") const;
  /// The function that holds an address. Empty outside all code, and if addresses are hidden.
  [[nodiscard]] std::optional<KernelSymbol> function_at(uint64_t address) const;
  /// Whether kernel.kptr_restrict, or the lack of CAP_SYSLOG, shows every address as zero.
  [[nodiscard]] bool addresses_hidden() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::symbols
