#pragma once

#include <map>
#include <memory>
#include <string>

#include "symbols/object_file.hpp"

namespace perfhook::symbols::detail {

/// Finds the one ObjectFile for a mapping, and the one SharedRoot for a process. It keeps neither
/// alive.
class FileCache {
 public:
  explicit FileCache(std::shared_ptr<SymbolContext> context);

  /// Null if the process is gone or closed to the caller.
  std::shared_ptr<SharedRoot> root_of(pid_t pid);
  [[nodiscard]] const std::shared_ptr<SharedRoot>& own_root() const noexcept { return own_root_; }

  /// Null where the memory holds generated code rather than a file's. The process may be gone.
  std::shared_ptr<ObjectFile> file_of(pid_t pid, const std::shared_ptr<SharedRoot>& root,
                                      const Mapping& mapping, Timestamp mapped_at);

  /// Forgets the keys of those that are gone.
  void sweep();

 private:
  std::shared_ptr<ObjectFile> kernel_provided(const Mapping& mapping);
  std::shared_ptr<ObjectFile> share(ElfImage image, const std::shared_ptr<SharedRoot>& root);
  std::shared_ptr<ObjectFile> unreadable(const std::string& key, const std::string& path,
                                         Miss reason, std::string problem);

  std::shared_ptr<SymbolContext> context_;
  std::shared_ptr<SharedRoot> own_root_ = std::make_shared<SharedRoot>();
  std::map<std::string, std::weak_ptr<SharedRoot>> roots_;
  std::map<std::string, std::weak_ptr<ObjectFile>> files_;
};

}  // namespace perfhook::symbols::detail
