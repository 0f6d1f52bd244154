#pragma once

#include <perfhook/bpf/object_spec.hpp>
#include <perfhook/bpf/task_field.hpp>

#include <optional>
#include <string>
#include <vector>

#include "measure/frame/cgroup_paths.hpp"

namespace perfhook::bpf::detail {

/// The reader's side of bpf/task_key.bpf.h. Make it before attaching, so that it learns the names
/// of cgroups that are removed meanwhile.
///
///     TaskKeys keys{{TaskField::pid, TaskField::comm}};
///     keys.configure(spec);
///     ...
///     const auto entries = sums.drain();
///     keys.refresh();
///     for (const auto& [key, sum] : entries) rows.push_back({keys.decode(key), sum});
///
/// Different keys can decode alike, so merge the rows afterwards.
class TaskKeys {
 public:
  /// Throws if a field is named twice.
  explicit TaskKeys(std::vector<TaskField> fields);

  [[nodiscard]] bool has(TaskField field) const noexcept;
  /// Whether the caller is in a pid namespace of its own.
  [[nodiscard]] bool translates_ids() const noexcept;
  /// Sets the constants of an object that includes task_key.bpf.h.
  void configure(ObjectSpec& spec) const;

  /// Call it between reading keys and decoding them, and about once a second.
  void refresh();
  Value decode(TaskField field, const perfhook_task_key& key);
  /// Every field, by its name, in the order given.
  Value::Record decode(const perfhook_task_key& key);

  /// Says what a null means, once one has been given.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  Value decode_id(uint32_t id);

  std::vector<TaskField> fields_;
  uint32_t pid_namespace_;
  bool lacks_proc_;
  std::optional<CgroupPaths> cgroups_;
  bool met_foreign_task_ = false;
  bool met_foreign_cgroup_ = false;
};

}  // namespace perfhook::bpf::detail
