#include "bpf/gate/blind_spots.hpp"

#include <narrow_programs.skel.h>

#include <array>
#include <cstring>

#include "base/text.hpp"
#include "bpf/gate/scope.hpp"
#include "bpf/gate/task_scan.hpp"
#include "bpf/loader/built_in.hpp"
#include "bpf/loader/load_failure.hpp"
#include "sys/unshared_fd.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::quote;

Remark fixed_remark(std::vector<std::string> notes) {
  return [notes = std::move(notes)] { return notes; };
}

class NarrowProgramWatch {
 public:
  explicit NarrowProgramWatch(const Target& target) : scope_(Scope::of(target)) {
    const bool is_cgroup = target.kind() == Target::Kind::cgroup;
    scope_->share_with(watch_->obj);
    bpf_program__set_autoload(watch_->progs.perfhook_new_member, is_cgroup);
    bpf_program__set_autoload(watch_->progs.perfhook_old_program, !target.starts_at_exec());
    watch_.load();
    if (watch_->bss == nullptr) {
      throw failed_libbpf_trial("cannot look out for 32-bit programs", "mapped arrays");
    }
    hook("sched_process_exec", watch_->progs.perfhook_new_program);
    if (is_cgroup) hook("cgroup_attach_task", watch_->progs.perfhook_new_member);
    if (!target.starts_at_exec()) TaskScan{watch_->progs.perfhook_old_program}.run();
  }

  [[nodiscard]] std::vector<std::string> notes() const {
    if (__atomic_load_n(&watch_->bss->was_seen, __ATOMIC_ACQUIRE) == 0) return {};
    const auto& name = watch_->bss->program_name;
    return {formatted(
        "The target has run a 32-bit program, {}, whose system calls bypass the hooks of single "
        "calls. The tracepoint 'raw_syscalls:sys_enter' sees them, under their 32-bit numbers.",
        quote({name, ::strnlen(name, sizeof name)}))};
  }

 private:
  void hook(const char* tracepoint, const bpf_program* program) {
    hooks_.push_back(hook_built_in(bpf_program__fd(program), tracepoint));
  }

  std::shared_ptr<const Scope> scope_;
  BuiltIn<narrow_programs_bpf> watch_{"the watch for 32-bit programs"};
  std::vector<sys::UnsharedFd> hooks_;
};

struct AboutAnotherTask {
  std::string_view tracepoints;  ///< Between spaces.
  std::string_view runs_in;
  std::string_view missed;
  std::string_view field;
};

constexpr std::array<AboutAnotherTask, 9> tracepoints_about_other_tasks{{
    {"sched_switch", "the task that leaves the CPU", "a switch from another task to the target",
     "next_pid"},
    {"sched_wakeup sched_waking", "the waker or an interrupted task",
     "a wakeup of the target by another task or an interrupt", "pid"},
    {"sched_migrate_task sched_move_numa", "the task that does the moving",
     "a move of the target by another task", "pid"},
    {"sched_stat_wait sched_stat_sleep sched_stat_iowait sched_stat_blocked",
     "the task that runs when the wait ends", "most of the target's waiting", "pid"},
    {"sched_process_free", "whichever task an interrupt finds", "the freeing of the target's tasks",
     "pid"},
    {"sched_pi_setprio", "the task that waits for the lock or releases it",
     "a boost of the target by another task", "pid"},
    {"signal_generate", "the sender", "a signal to the target from outside it", "pid"},
    {"mark_victim", "the task that ran out of memory",
     "a kill of the target for another task's sake", "pid"},
    {"oom_score_adj_update cgroup_attach_task", "the task that makes the change",
     "a change to the target from outside it", "pid"},
}};

}  // namespace

Remark remark_on_32_bit_calls(const Target& target) {
  try {
    return [watch = std::make_shared<NarrowProgramWatch>(target)] { return watch->notes(); };
  } catch (const Error& refusal) {
    // The whole system can be hooked on a kernel that does not describe its types.
    if (refusal.kind() != ErrorKind::not_supported) throw;
    return fixed_remark(
        {formatted("The system calls of 32-bit programs are not seen, and it is not known whether "
                   "there are any: {}.",
                   refusal.what())});
  }
}

Remark remark_on_tracepoint(std::string_view name, const Target& target) {
  if (name.starts_with("sys_enter_") || name.starts_with("sys_exit_")) {
    return remark_on_32_bit_calls(target);
  }
  if (target.kind() == Target::Kind::system) return fixed_remark({});
  for (const AboutAnotherTask& known : tracepoints_about_other_tasks) {
    for (const std::string_view tracepoint : perfhook::detail::split(known.tracepoints, ' ')) {
      if (tracepoint != name) continue;
      return fixed_remark(
          {formatted("{} is seen only where {} is in the target, so {} is missed. To see those, "
                     "aim at the whole system and go by the tracepoint's field {}.",
                     quote(name), known.runs_in, known.missed, quote(known.field))});
    }
  }
  return fixed_remark({});
}

}  // namespace perfhook::bpf::detail
