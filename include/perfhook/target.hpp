#pragma once

#include <perfhook/cpu_set.hpp>

#include <optional>
#include <string>

namespace perfhook {

/// Whose activity is measured, and on which CPUs. Ids are as the caller's pid namespace sees them.
///
///     Target::process(pid).on_cpus({2, 3})
class Target {
 public:
  enum class Kind { thread, process, cgroup, system };

  /// The thread that opens the counter or attaches the handler.
  Target() = default;
  /// One thread, without the threads and processes that it starts.
  [[nodiscard]] static Target thread(int tid);
  /// Every thread and descendant of a process, present and future.
  [[nodiscard]] static Target process(int pid);
  /// Every task in a cgroup or below it. `path` is its folder, or its name as /proc/PID/cgroup
  /// shows it.
  [[nodiscard]] static Target cgroup(std::string path);
  /// Everything that runs.
  [[nodiscard]] static Target system();

  /// A copy of the target that is measured only while it runs on these CPUs.
  [[nodiscard]] Target on_cpus(CpuSet cpus) const;
  /// A copy of a thread or process target whose measuring starts by itself at its next exec.
  [[nodiscard]] Target from_exec() const;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  /// The pid or tid. 0 for the calling thread, and for kinds that have none.
  [[nodiscard]] int id() const noexcept { return id_; }
  [[nodiscard]] const std::string& cgroup_path() const noexcept { return cgroup_path_; }
  /// The chosen CPUs. Empty means every CPU, those that come online later included.
  [[nodiscard]] const std::optional<CpuSet>& cpus() const noexcept { return cpus_; }
  [[nodiscard]] bool starts_at_exec() const noexcept { return starts_at_exec_; }
  /// For messages: "process 42 on CPUs 2-3".
  [[nodiscard]] std::string to_string() const;

  bool operator==(const Target&) const = default;

 private:
  Kind kind_ = Kind::thread;
  int id_ = 0;
  std::string cgroup_path_;
  std::optional<CpuSet> cpus_;
  bool starts_at_exec_ = false;
};

}  // namespace perfhook
