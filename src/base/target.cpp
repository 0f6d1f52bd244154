#include <perfhook/error.hpp>
#include <perfhook/target.hpp>

#include "base/text.hpp"

namespace perfhook {
namespace {

// To perf_event_open, 0 means the caller and -1 everything: a slip must not widen the scope.
int checked_id(int id, const char* noun) {
  if (id > 0) return id;
  throw Error(ErrorKind::invalid_argument, formatted("{} is not a {} id", id, noun),
              "ids start at 1; 'ps -eT' lists them");
}

}  // namespace

Target Target::thread(int tid) {
  Target target;
  target.id_ = checked_id(tid, "thread");
  return target;
}

Target Target::process(int pid) {
  Target target;
  target.kind_ = Kind::process;
  target.id_ = checked_id(pid, "process");
  return target;
}

Target Target::cgroup(std::string path) {
  if (path.empty()) {
    throw Error(ErrorKind::invalid_argument, "the cgroup path is empty",
                "name a folder under /sys/fs/cgroup, or '/' for the root cgroup");
  }
  Target target;
  target.kind_ = Kind::cgroup;
  target.cgroup_path_ = std::move(path);
  return target;
}

Target Target::system() {
  Target target;
  target.kind_ = Kind::system;
  return target;
}

Target Target::on_cpus(CpuSet cpus) const {
  if (cpus.empty()) {
    throw Error(ErrorKind::invalid_argument, "the CPU list is empty",
                "name at least one CPU, or give no list to cover them all");
  }
  Target target = *this;
  target.cpus_ = std::move(cpus);
  return target;
}

Target Target::from_exec() const {
  if (kind_ != Kind::thread && kind_ != Kind::process) {
    throw Error(ErrorKind::invalid_argument,
                formatted("cannot wait for {} to exec: only a task can", to_string()),
                "aim at a process or a thread");
  }
  Target target = *this;
  target.starts_at_exec_ = true;
  return target;
}

std::string Target::to_string() const {
  std::string text;
  switch (kind_) {
    case Kind::thread:
      text = id_ == 0 ? "the calling thread" : formatted("thread {}", id_);
      break;
    case Kind::process:
      text = formatted("process {}", id_);
      break;
    case Kind::cgroup:
      text = "cgroup " + detail::quote(cgroup_path_);
      break;
    case Kind::system:
      text = "the whole system";
      break;
  }
  if (cpus_)
    text += formatted("{}{}", cpus_->size() == 1 ? " on CPU " : " on CPUs ", cpus_->to_string());
  return text;
}

}  // namespace perfhook
