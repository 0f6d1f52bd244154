#include <perfhook/counter.hpp>

#include "base/handle.hpp"
#include "perf/counter/counting_set.hpp"

namespace perfhook {

struct Counter::Impl : detail::CountingSet {
  using CountingSet::CountingSet;
};

Counter::Counter() : Counter(events::instructions().user_only()) {}
Counter::Counter(const Event& event, const CounterOptions& options)
    : impl_(std::make_unique<Impl>(std::vector{event}, options)) {}
Counter::Counter(Counter&& other) noexcept = default;
Counter& Counter::operator=(Counter&& other) noexcept = default;
Counter::~Counter() = default;

inline Counter::Impl& Counter::impl() const { return *detail::unless_moved(impl_, "Counter"); }

void Counter::enable() { impl().enable(); }
void Counter::disable() { impl().disable(); }
void Counter::reset() { impl().reset(); }
void Counter::enable_all() { Impl::switch_all_of_this_thread(true); }
void Counter::disable_all() { Impl::switch_all_of_this_thread(false); }

Count Counter::read() const { return impl().read_only_event(); }

std::map<int, Count> Counter::read_per_cpu() const {
  std::map<int, Count> counts;
  for (const auto& [cpu, on_cpu] : impl().read_per_cpu()) counts.emplace(cpu, on_cpu.front());
  return counts;
}

void Counter::refresh() { impl().refresh(); }
Loss Counter::loss() const { return impl().loss(); }
std::vector<std::string> Counter::notes() const { return impl().notes(); }

void Counter::set_filter(const std::string& filter) { impl().set_filter(0, filter); }
void Counter::move_breakpoint(const Event& breakpoint) { impl().move_breakpoint(0, breakpoint); }
void Counter::attach_bpf(int program_fd) { impl().attach_bpf(0, program_fd); }
std::vector<uint32_t> Counter::attached_programs() const { return impl().attached_programs(0); }

const Event& Counter::event() const { return impl().events().front(); }
std::vector<int> Counter::fds() const { return impl().fds(0); }
int Counter::fd() const { return impl().fd(0); }
uint64_t Counter::id() const { return impl().id(0); }

}  // namespace perfhook
