#include "bpf/stacks/mapping_follower.hpp"

#include <unistd.h>
#include <perfhook/error.hpp>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "sys/tasks.hpp"

namespace perfhook::bpf::detail {
namespace {

// Any thread of a process can change its mappings, and on any CPU.
Target whole_processes_of(const Target& target) {
  if (target.kind() == Target::Kind::system) return Target::system();
  if (target.kind() == Target::Kind::cgroup) return Target::cgroup(target.cgroup_path());
  int pid = target.id() == 0 ? ::getpid() : target.id();
  if (target.kind() == Target::Kind::thread) {
    const auto process = sys::process_of(pid);
    // Opening the thread's own event then says that it is gone.
    if (!process) return target;
    pid = *process;
  }
  return target.starts_at_exec() ? Target::process(pid).from_exec() : Target::process(pid);
}

Sampler open_mapping_notices(const Target& target) {
  const auto open = [](const Target& tasks) {
    return Sampler{events::dummy().user_only(),
                   Rate::period(1),
                   {.target = tasks, .records = {.mmap = true, .comm = true, .task = true}}};
  };
  try {
    return open(whole_processes_of(target));
  } catch (const Error& error) {
    // A process takes a descriptor for each thread on each CPU, and the system one for each CPU.
    if (error.code().value() != EMFILE) throw;
  }
  return open(Target::system());
}

std::optional<MappingChange> mapping_change_in(const Record& record) {
  using Kind = MappingChange::Kind;
  const symbols::Timestamp time{record.time()};
  if (const auto mmap = record.mmap()) {
    return MappingChange{.kind = Kind::mmap,
                         .pid = mmap->pid(),
                         .time = time,
                         .mapping = {.start = mmap->address(),
                                     .size = mmap->size(),
                                     .offset = mmap->offset(),
                                     .path = std::string(mmap->path()),
                                     .device = mmap->device().value_or(0),
                                     .inode = mmap->inode().value_or(0)}};
  }
  if (const auto fork = record.fork(); fork && fork->pid() != fork->parent_pid()) {
    return MappingChange{
        .kind = Kind::fork, .pid = fork->pid(), .time = time, .parent = fork->parent_pid()};
  }
  if (const auto comm = record.comm(); comm && comm->is_exec()) {
    return MappingChange{.kind = Kind::exec, .pid = comm->pid(), .time = time};
  }
  if (const auto end = record.exit(); end && end->pid() == end->tid()) {
    return MappingChange{.kind = Kind::exit, .pid = end->pid(), .time = time};
  }
  return std::nullopt;
}

}  // namespace

MappingFollower::MappingFollower(const Target& target, symbols::Symbolizer& symbolizer)
    : symbolizer_(&symbolizer), notices_(open_mapping_notices(target)) {
  notices_.enable();
}

size_t MappingFollower::catch_up() {
  for (const pid_t pid : std::exchange(exited_earlier_, std::exchange(exited_, {}))) {
    known_.erase(pid);
  }
  std::vector<MappingChange> changes;
  bool has_gap = false;
  notices_.poll(std::chrono::milliseconds{0}, [&](const Record& record) {
    has_gap = has_gap || record.lost();
    // A task outside the caller's pid namespace has no id.
    if (auto change = mapping_change_in(record); change && change->pid > 0) {
      changes.push_back(std::move(*change));
    }
  });
  std::stable_sort(changes.begin(), changes.end(),
                   [](const MappingChange& a, const MappingChange& b) { return a.time < b.time; });
  for (const MappingChange& change : changes) apply(change);
  if (has_gap) {
    has_lost_notices_ = true;
    known_.clear();
  }
  return changes.size();
}

void MappingFollower::require(pid_t pid) {
  if (pid <= 0 || known_.contains(pid) || !symbolizer_->add_process(pid)) return;
  apply({.kind = MappingChange::Kind::reread,
         .pid = pid,
         .time = std::chrono::steady_clock::now().time_since_epoch()});
}

void MappingFollower::apply(const MappingChange& change) {
  switch (change.kind) {
    case MappingChange::Kind::mmap:
      symbolizer_->on_mmap(change.pid, change.mapping, change.time);
      break;
    case MappingChange::Kind::fork:
      require(change.parent);
      symbolizer_->on_fork(change.parent, change.pid, change.time);
      if (known_.contains(change.parent)) known_.insert(change.pid);
      break;
    case MappingChange::Kind::exec:
      symbolizer_->on_exec(change.pid, change.time);
      known_.insert(change.pid);
      break;
    case MappingChange::Kind::exit:
      symbolizer_->on_exit(change.pid, change.time);
      // Its last stacks may still be in their ring.
      exited_.push_back(change.pid);
      break;
    case MappingChange::Kind::reread:
      known_.insert(change.pid);
      break;
  }
  for (const Listener& listener : listeners_) listener(change);
}

std::vector<std::string> MappingFollower::notes() const {
  std::vector<std::string> notes = notices_.notes();
  if (has_lost_notices_) {
    notes.emplace_back(
        "Processes started or loaded code faster than the notices could be read, so frames from "
        "that time may have no name or a wrong one.");
  }
  return notes;
}

}  // namespace perfhook::bpf::detail
