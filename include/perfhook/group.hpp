#pragma once

#include <perfhook/counter.hpp>

#include <span>

namespace perfhook {

/// Counts several events over exactly the same time, so that their ratios mean something. The
/// kernel puts all of them on the PMU or none. Each call is as Counter's, with a Count for each
/// event in the order given, and `index` choosing one of them.
///
///     Group group{{events::cycles(), events::instructions()}, {.target = Target::process(pid)}};
///     std::vector<Count> counts = group.measure([] { work(); });
class Group {
 public:
  /// The first event leads, and only it may be pinned or exclusive.
  explicit Group(std::vector<Event> events, const CounterOptions& options = {});
  Group(Group&& other) noexcept;
  Group& operator=(Group&& other) noexcept;
  ~Group();

  void enable();
  void disable();
  void reset();

  [[nodiscard]] std::vector<Count> read() const;
  /// Reads into `counts`, without allocating. Throws unless it has one place for each event.
  void read(std::span<Count> counts) const;
  [[nodiscard]] std::map<int, std::vector<Count>> read_per_cpu() const;

  template <class Work>
  std::vector<Count> measure(Work&& work) {
    return detail::measure(*this, std::forward<Work>(work));
  }

  void refresh();
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

  void set_filter(size_t index, const std::string& filter);
  void move_breakpoint(size_t index, const Event& breakpoint);
  void attach_bpf(size_t index, int program_fd);
  [[nodiscard]] std::vector<uint32_t> attached_programs(size_t index) const;

  [[nodiscard]] const std::vector<Event>& events() const;
  [[nodiscard]] std::vector<int> fds(size_t index = 0) const;
  [[nodiscard]] int fd(size_t index = 0) const;
  [[nodiscard]] uint64_t id(size_t index = 0) const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook
