#pragma once

#include <optional>
#include <string_view>

namespace perfhook::bpf {

/// Something about the running task by which results can be kept apart. More may be added.
enum class TaskField {
  pid,     ///< The process id in the caller's pid namespace; null for a task outside it.
  tid,     ///< The thread id in the caller's pid namespace; null for a task outside it.
  cpu,     ///< The CPU's number.
  comm,    ///< The thread's name at the time.
  cgroup,  ///< Its path below the cgroup v2 mount; null if that cannot be had.
};

/// The TaskField with this name, such as "pid". Empty if there is none.
[[nodiscard]] std::optional<TaskField> find_task_field(std::string_view name) noexcept;

}  // namespace perfhook::bpf
