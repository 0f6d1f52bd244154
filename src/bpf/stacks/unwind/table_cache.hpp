#pragma once

#include <map>
#include <memory>
#include <optional>

#include "bpf/stacks/unwind/page_store.hpp"
#include "symbols/object_file.hpp"
#include "symbols/unwind/unwind_table.hpp"

namespace perfhook::bpf::detail {

/// One file's table, here and among the pages. It has neither if it could not be built or stored.
struct StoredTable {
  std::shared_ptr<symbols::detail::ObjectFile> file;
  std::optional<symbols::detail::UnwindTable> table;
  std::unique_ptr<PageStore::Run> pages;
  int idle_sweeps = 0;
};

/// Builds each file's table once, for all processes. A table is in use while someone else holds it.
class TableCache {
 public:
  using File = std::shared_ptr<symbols::detail::ObjectFile>;

  explicit TableCache(PageStore& pages) : pages_(&pages) {}

  /// Null if it has not been asked for with require().
  [[nodiscard]] std::shared_ptr<const StoredTable> find(const File& file) const;
  /// A failure adds one remark to the notes of the file's symbolizer.
  std::shared_ptr<const StoredTable> require(const File& file);
  /// Whether a table has been stored since the last call.
  bool take_news() { return std::exchange(has_news_, false); }
  /// Frees those that have not been in use for three calls, so that a program which is started
  /// again and again keeps its tables.
  void sweep();

 private:
  void build(StoredTable& entry);
  std::unique_ptr<PageStore::Run> store(std::span<const std::byte> bytes);
  /// The rest is for lists of code.
  [[nodiscard]] size_t room_for_tables() const { return pages_->capacity() / 16 * 15; }

  PageStore* pages_;
  bool has_news_ = false;
  std::map<const symbols::detail::ObjectFile*, std::shared_ptr<StoredTable>> tables_;
};

}  // namespace perfhook::bpf::detail
