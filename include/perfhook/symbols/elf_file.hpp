#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perfhook::detail {
struct Access;
}

namespace perfhook::symbols {

/// An address as the linker gave it, which nm and objdump print.
enum class Address : uint64_t {};
/// A position in a file, which is what the kernel wants for a uprobe.
enum class FileOffset : uint64_t {};

/// A function that an ELF file defines.
class Function {
 public:
  /// Demangled, with its parameters: "app::work(int)".
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// As in the symbol table, without a version: "_ZN3app4workEi".
  [[nodiscard]] const std::string& symbol() const noexcept { return symbol_; }
  /// "@@V" for the default version, "@V" for an older one, or empty.
  [[nodiscard]] const std::string& version() const noexcept { return version_; }
  [[nodiscard]] Address address() const noexcept { return address_; }
  [[nodiscard]] FileOffset offset() const noexcept { return offset_; }
  /// In bytes; 0 where the file does not say.
  [[nodiscard]] uint64_t size() const noexcept { return size_; }
  /// An IFUNC: the code here runs at load time, to choose the routine that calls will reach.
  [[nodiscard]] bool is_indirect() const noexcept { return is_indirect_; }

 private:
  friend class ElfFile;
  std::string name_, symbol_, version_;
  Address address_{};
  FileOffset offset_{};
  uint64_t size_ = 0;
  bool is_indirect_ = false;
};

/// One place where a USDT probe fires. A probe may have many, each with its own arguments.
class UsdtSite {
 public:
  [[nodiscard]] const std::string& provider() const noexcept { return provider_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// In the assembler's syntax: "-4@%edi 8@%rsi".
  [[nodiscard]] const std::string& arguments() const noexcept { return arguments_; }
  [[nodiscard]] Address address() const noexcept { return address_; }
  [[nodiscard]] FileOffset offset() const noexcept { return offset_; }
  /// The counter that the program tests before it fires, for a uprobe's `ref_ctr_offset`.
  [[nodiscard]] std::optional<FileOffset> semaphore() const noexcept { return semaphore_; }

 private:
  friend class ElfFile;
  std::string provider_, name_, arguments_;
  Address address_{};
  FileOffset offset_{};
  std::optional<FileOffset> semaphore_;
};

struct ElfFileOptions {
  /// Look among this process's files first, and read absolute paths below its root. 0 for none.
  pid_t pid = 0;
  /// Where separate debug files are kept, by build id or by path.
  std::vector<std::string> debug_directories{"/usr/lib/debug"};
};

/// A program or shared library, for finding where to put a probe. Names also come from its
/// separate debug file or MiniDebugInfo; offsets are always those of the file itself.
///
///     auto libc = ElfFile::open("c");
///     for (const Function& f : libc.resolve("malloc")) probe(libc.pinned_path(), f.offset());
///
/// Tables are read on first use, so one object serves one thread at a time.
class ElfFile {
 public:
  /// A `name` with a slash is a path. Any other is a short name ("c", "libc", "libc.so.6", "bash"),
  /// sought in the files that `options.pid` has mapped, then in PATH and the library folders.
  /// "pthread", "dl" and "rt" give libc where glibc has moved their code there.
  /// Throws for a file that is missing, damaged, not a program or library, or only a debug file.
  [[nodiscard]] static ElfFile open(const std::string& name, const ElfFileOptions& options = {});

  ElfFile(ElfFile&&) noexcept;
  ElfFile& operator=(ElfFile&&) noexcept;
  ~ElfFile();

  /// For messages. With a pid, it is the path as that process sees it.
  [[nodiscard]] const std::string& path() const noexcept;
  /// A path that reaches this very file while this object lives, even if it has been deleted or
  /// lies in another mount namespace. Give this one to the kernel.
  [[nodiscard]] std::string pinned_path() const;
  /// The file's build id in hexadecimal; empty if it has none.
  [[nodiscard]] const std::string& build_id() const noexcept;
  /// Whether it is a Go program. Go moves its stacks, so a return probe can crash one.
  [[nodiscard]] bool is_go() const;

  /// The functions whose name or symbol matches a shell pattern, sorted by name.
  [[nodiscard]] std::vector<Function> functions(std::string_view pattern = "*") const;
  /// What a whole name stands for: a symbol, a C++ or Rust name, or either with "@VERSION".
  /// Without parameters it gives every overload, and without a version the default one. Each
  /// result has its own offset. Throws rather than give none (with near matches), an IFUNC, or
  /// one of several local functions that share the name.
  [[nodiscard]] std::vector<Function> resolve(std::string_view name) const;
  /// The file offset of an address. Throws unless it lies in the file's code.
  [[nodiscard]] FileOffset offset_of(Address address) const;
  /// The address of a file offset. Throws unless it lies in the file's code.
  [[nodiscard]] Address address_of(FileOffset offset) const;

  [[nodiscard]] std::vector<UsdtSite> usdt_sites() const;
  /// Every site of one probe. Throws, with near matches, if it has none.
  [[nodiscard]] std::vector<UsdtSite> resolve_usdt(std::string_view provider,
                                                   std::string_view name) const;

  /// Remarks so far, such as a debug file passed over because it belongs to another build.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  friend struct perfhook::detail::Access;
  struct Impl;
  explicit ElfFile(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::symbols
