#pragma once

#include <perfhook/symbols/symbolizer.hpp>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "perf/sampler/task_notices.hpp"

namespace perfhook::bpf::detail {

/// Something that changed which code a process has mapped.
struct MappingChange {
  enum class Kind {
    mmap,
    fork,
    exec,
    exit,    ///< Of the process's first thread.
    reread,  ///< Its mappings were read from /proc, as it is older than the run or notices were
             ///< lost.
  };

  Kind kind = Kind::mmap;
  pid_t pid = 0;
  symbols::Timestamp time{};
  pid_t parent = 0;          ///< For a fork.
  symbols::Mapping mapping;  ///< For an mmap.
};

/// Keeps a Symbolizer up to date with the kernel's notices about a target's processes.
class MappingFollower {
 public:
  using Listener = std::function<void(const MappingChange&)>;

  /// `symbolizer` must outlive it.
  MappingFollower(const Target& target, symbols::Symbolizer& symbolizer);

  /// Each change goes to the symbolizer and then to the listeners. Those of one catch_up() come in
  /// the order of their times.
  void listen(Listener listener) { listeners_.push_back(std::move(listener)); }

  /// Passes on every change up to now, and gives their number.
  size_t catch_up();
  /// Reads the process's mappings from /proc, unless the notices have told of them all.
  void require(pid_t pid);

  [[nodiscard]] int fd() const { return notices_.fd(); }
  void refresh() { notices_.refresh(); }
  [[nodiscard]] Loss loss() { return notices_.loss(); }
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void apply(const MappingChange& change);
  void recapture(const perfhook::detail::TaskNotice& escape);

  symbols::Symbolizer* symbolizer_;
  perfhook::detail::TaskNotices notices_;
  std::vector<Listener> listeners_;
  std::unordered_set<pid_t> known_;
  std::vector<pid_t> exited_, exited_earlier_;
  /// The programs that escaped the notices and ended unread, by pid.
  std::map<pid_t, std::string> unread_;
  std::set<std::string> programs_without_names_;
  bool has_lost_notices_ = false;
};

}  // namespace perfhook::bpf::detail
