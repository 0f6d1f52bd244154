#include <perfhook/group.hpp>

#include "base/handle.hpp"
#include "perf/counter/counting_set.hpp"

namespace perfhook {

struct Group::Impl : detail::CountingSet {
  using CountingSet::CountingSet;
};

Group::Group(std::vector<Event> events, const CounterOptions& options)
    : impl_(std::make_unique<Impl>(std::move(events), options)) {}
Group::Group(Group&& other) noexcept = default;
Group& Group::operator=(Group&& other) noexcept = default;
Group::~Group() = default;

Group::Impl& Group::impl() const { return *detail::unless_moved(impl_, "Group"); }

void Group::enable() { impl().enable(); }
void Group::disable() { impl().disable(); }
void Group::reset() { impl().reset(); }

std::vector<Count> Group::read() const {
  std::vector<Count> counts(events().size());
  read(counts);
  return counts;
}

void Group::read(std::span<Count> counts) const { impl().read(counts); }
std::map<int, std::vector<Count>> Group::read_per_cpu() const { return impl().read_per_cpu(); }

void Group::refresh() { impl().refresh(); }
Loss Group::loss() const { return impl().loss(); }
std::vector<std::string> Group::notes() const { return impl().notes(); }

void Group::set_filter(size_t index, const std::string& filter) {
  impl().set_filter(index, filter);
}
void Group::move_breakpoint(size_t index, const Event& breakpoint) {
  impl().move_breakpoint(index, breakpoint);
}
void Group::attach_bpf(size_t index, int program_fd) { impl().attach_bpf(index, program_fd); }
std::vector<uint32_t> Group::attached_programs(size_t index) const {
  return impl().attached_programs(index);
}

const std::vector<Event>& Group::events() const { return impl().events(); }
std::vector<int> Group::fds(size_t index) const { return impl().fds(index); }
int Group::fd(size_t index) const { return impl().fd(index); }
uint64_t Group::id(size_t index) const { return impl().id(index); }

}  // namespace perfhook
