#include <perfhook/exit_watch.hpp>

#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <set>

#include "perf/diagnosis.hpp"
#include "sys/cgroup.hpp"
#include "sys/event_mapping.hpp"
#include "sys/failure.hpp"
#include "sys/perf.hpp"
#include "sys/tasks.hpp"

namespace perfhook {

struct ExitWatch::Impl {
  // What keeps one watched file open.
  struct Vigil {
    sys::EventMapping event;
    sys::Fd process;
  };

  void keep(int fd, Vigil vigil) {
    epoll_event interest{EPOLLIN | EPOLLONESHOT, {.u64 = next_key}};
    if (::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &interest) != 0) {
      throw sys::failure(errno, "cannot watch for an exit");
    }
    vigils.emplace(next_key++, std::move(vigil));
  }

  // An inherited event hangs up once its thread and all that inherited it have gone, wherever they
  // were reparented (is_event_hup). It needs a mapping for that, which also keeps it open, so
  // thousands of threads cost no descriptor. Gives 0 or the errno.
  int watch_thread(int tid, bool with_offspring) {
    perf_event_attr attr{};
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.disabled = 1;
    attr.exclude_kernel = 1;
    attr.inherit = with_offspring;
    // Any CPU will do, but an inherited event cannot be mapped without one.
    const sys::Fd event = sys::open_perf_event(attr, {.tid = tid, .cpu = ::sched_getcpu()});
    if (!event) return errno;
    sys::Mapping page{event.get(), sys::page_size(), PROT_READ};
    if (!page) return errno;
    keep(event.get(), {std::move(page), {}});
    return 0;
  }

  void watch_process(int pid) {
    sys::Fd pidfd = sys::open_pidfd(pid);
    if (!pidfd && errno == ESRCH) return;
    if (!pidfd) throw sys::failure(errno, "cannot watch for an exit");
    const int fd = pidfd.get();
    keep(fd, {{}, std::move(pidfd)});
  }

  // A task that cannot carry an event is watched through its process, without its later children.
  void watch_tree(const Target& target) {
    sys::ProcessTree tree{target.id(), target.starts_at_exec()};
    // The exec of a setuid program ends a task's events, though the task lives on.
    watch_process(target.id());
    std::set<int> processes{target.id()};
    std::set<int> threads;
    // Watching a task twice is harmless, so a second scan simply adds those born during the first.
    for (int scans = target.starts_at_exec() ? 1 : 2; scans > 0; --scans) {
      for (const sys::Task& task : tree.scan()) {
        if (!threads.insert(task.tid).second) continue;
        const int errnum = watch_thread(task.tid, true);
        if (errnum != 0 && errnum != ESRCH && processes.insert(task.pid).second) {
          watch_process(task.pid);
        }
      }
    }
  }

  // Perf events and BPF may use different hierarchies, and the target may be meant for either.
  void watch_cgroup(const std::string& path) {
    try {
      cgroup = sys::open_cgroup(path, sys::CgroupHierarchy::perf);
    } catch (const Error&) {
      cgroup = sys::open_cgroup(path, sys::CgroupHierarchy::unified);
    }
  }

  sys::Fd cgroup;
  sys::Fd epoll{::epoll_create1(EPOLL_CLOEXEC)};
  std::map<uint64_t, Vigil> vigils;
  uint64_t next_key = 0;
  bool can_end = true;
};

ExitWatch::ExitWatch(const Target& target) : impl_(std::make_unique<Impl>()) {
  if (!impl_->epoll) throw sys::failure(errno, "cannot watch for an exit");
  if (target.kind() == Target::Kind::process) {
    impl_->watch_tree(target);
  } else if (target.kind() == Target::Kind::cgroup) {
    impl_->watch_cgroup(target.cgroup_path());
  } else if (target.kind() == Target::Kind::system) {
    impl_->can_end = false;
  } else if (const int errnum = impl_->watch_thread(target.id(), false); errnum == ESRCH) {
    throw Error(ErrorKind::not_found, "there is no " + target.to_string(),
                "it may have exited; 'ps -eT' lists the ids that this pid namespace sees", ESRCH);
  } else if (errnum != 0) {
    throw detail::explain_open_failure(
        {"dummy", {.type = PERF_TYPE_SOFTWARE, .exclude_kernel = 1}, target, -1, false, errnum});
  }
}

ExitWatch::ExitWatch(ExitWatch&&) noexcept = default;
ExitWatch& ExitWatch::operator=(ExitWatch&&) noexcept = default;
ExitWatch::~ExitWatch() = default;

bool ExitWatch::ended() {
  if (impl_->cgroup) return ::faccessat(impl_->cgroup.get(), "cgroup.procs", F_OK, 0) != 0;
  std::array<epoll_event, 64> ready{};
  int count = 0;
  while ((count = ::epoll_wait(impl_->epoll.get(), ready.data(), ready.size(), 0)) > 0) {
    for (const epoll_event& event : std::span(ready).first(count)) {
      impl_->vigils.erase(uint64_t{event.data.u64});
    }
  }
  return impl_->can_end && impl_->vigils.empty();
}

int ExitWatch::fd() const noexcept { return impl_->epoll.get(); }

}  // namespace perfhook
