#pragma once

#include <optional>
#include <string_view>

namespace perfhook::bpf {

/// Something about the running task by which results can be kept apart. More may be added.
enum class TaskField {
  pid,     ///< As the caller's pid namespace sees it; null for a task outside that.
  tid,     ///< Likewise.
  cpu,     ///< The CPU's number.
  comm,    ///< The thread's name at the time.
  cgroup,  ///< Its path below the cgroup v2 mount; null if that cannot be had.
};

/// Empty unless `name` is one of the five above.
[[nodiscard]] std::optional<TaskField> find_task_field(std::string_view name) noexcept;

}  // namespace perfhook::bpf
