#pragma once

#include <map>
#include <vector>

#include "bpf/stacks/unwind/table_cache.hpp"
#include "symbols/address_spaces.hpp"

namespace perfhook::bpf::detail {

/// Keeps, for handlers, the list of code of each process whose stack has been taken.
class ImageLists {
 public:
  /// All but `map`, the hash of images, must outlive it.
  ImageLists(sys::Fd map, PageStore& pages, const TableCache& tables,
             const symbols::detail::AddressSpaces& spaces);

  /// `image` is what the process runs now. Its pid is 0 if it is outside the caller's namespace.
  void want(pid_t pid, const perfhook_image& image);
  /// Its mappings have changed.
  void touch(pid_t pid);
  void drop(pid_t pid);
  /// Carries out what want() and touch() asked for.
  void publish();
  /// Drops those whose end went unnoticed.
  void sweep();

  /// Whether a list has ever found no room.
  [[nodiscard]] bool was_full() const noexcept { return was_full_; }

 private:
  struct Listed {
    perfhook_image image{};
    std::optional<std::vector<perfhook_code>> code;
    std::vector<std::shared_ptr<const StoredTable>> tables;
    std::unique_ptr<PageStore::Run> pages;
  };
  bool write(pid_t pid, Listed& listed);

  sys::Fd map_;
  PageStore* pages_;
  const TableCache* tables_;
  const symbols::detail::AddressSpaces* spaces_;
  /// By pid, or for a process without one, by minus the kernel's own.
  std::map<pid_t, Listed> listed_;
  std::vector<pid_t> stale_;
  bool was_full_ = false;
};

}  // namespace perfhook::bpf::detail
