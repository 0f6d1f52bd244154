#include "bpf/hits/probe_cost.hpp"

#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <perfhook/bpf/syscall.hpp>
#include <perfhook/bpf/uprobe.hpp>

#include <array>
#include <climits>
#include <cmath>

#include "base/text.hpp"
#include "bpf/hits/call_timer.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::concat;

// The asm keeps it from being folded into another empty function.
[[gnu::noinline]] void empty_probed_function() { asm volatile("nop"); }

void call_getppid() { ::syscall(SYS_getppid); }

// The library may be part of the program, or a file of its own.
Uprobe probe_on_own_function(void (*function)()) {
  struct Search {
    uintptr_t address;
    std::string file;
    uint64_t offset = 0;
  } search{reinterpret_cast<uintptr_t>(function), {}};
  ::dl_iterate_phdr(
      [](dl_phdr_info* loaded, size_t /*size*/, void* data) {
        Search& sought = *static_cast<Search*>(data);
        for (const auto& segment : std::span{loaded->dlpi_phdr, loaded->dlpi_phnum}) {
          const uintptr_t distance = sought.address - loaded->dlpi_addr - segment.p_vaddr;
          if (segment.p_type != PT_LOAD || distance >= segment.p_filesz) continue;
          sought.file = loaded->dlpi_name;
          sought.offset = segment.p_offset + distance;
          return 1;
        }
        return 0;
      },
      &search);
  std::array<char, PATH_MAX> path{};
  const std::string name = search.file.empty() ? "/proc/self/exe" : search.file;
  return {::realpath(name.c_str(), path.data()) != nullptr ? path.data() : name,
          symbols::FileOffset{search.offset}};
}

template <class Probe>
Calls time_own_calls(CallTimer& timer, Probe probe, void (*function)()) {
  constexpr int rounds = 200;
  probe.target(Target{});
  Attachment exit = Probe{probe}.on_return().handler(timer.exit_handler()).attach(timer.object());
  Attachment entry = probe.handler(timer.entry_handler()).attach(timer.object());
  // The first calls fault the kernel's trampolines in.
  for (int i = 0; i < 10; ++i) function();
  static_cast<void>(timer.read(true));
  for (int i = 0; i < rounds; ++i) function();
  entry.disable();
  exit.disable();
  std::vector<Calls> calls = timer.read(false);
  if (calls.empty()) throw Error(ErrorKind::failed, "the probes did not fire", "");
  return std::move(calls.front());
}

std::string with_one_decimal(double number) {
  const auto tenths = static_cast<uint64_t>(std::llround(number * 10));
  return tenths >= 1000 || tenths % 10 == 0 ? concat((tenths + 5) / 10)
                                            : concat(tenths / 10, '.', tenths % 10);
}

}  // namespace

ProbeCost::ProbeCost(const Hook& hook, const std::vector<std::vector<Event>>& groups)
    : quantities_{{"ns"}} {
  for (const std::vector<Event>& group : groups) {
    for (const Event& event : group) quantities_.push_back({event.name()});
  }
  const bool is_user = hook.kind() == Hook::Kind::uprobe;
  stand_in_ = is_user ? "an empty function" : "getppid";
  CallTimer timer{hook.kind(), HitKeys{hook, {}, {}, HitKeys::Of::call}, {.with = groups}};
  try {
    const Calls calls = is_user
                            ? time_own_calls(timer, probe_on_own_function(empty_probed_function),
                                             empty_probed_function)
                            : time_own_calls(timer, Syscall{"getppid"}, call_getppid);
    quantities_.front().cost_per_call = calls.times().percentile(50);
    for (size_t i = 0; i < calls.counts().size(); ++i) {
      if (const auto total = calls.counts()[i].scaled()) {
        quantities_[i + 1].cost_per_call =
            static_cast<double>(*total) / static_cast<double>(calls.times().count());
      }
    }
  } catch (const Error& error) {
    obstacle_ = error.what();
  }
}

void ProbeCost::add(const Calls& calls) {
  calls_ += calls.times().count();
  quantities_.front().total += static_cast<double>(calls.times().sum());
  for (size_t i = 0; i < calls.counts().size(); ++i) {
    quantities_[i + 1].total += static_cast<double>(calls.counts()[i].scaled().value_or(0));
  }
}

std::string ProbeCost::cost_note() const {
  if (!obstacle_.empty()) {
    return "The totals include the probes' own cost, which could not be measured: " + obstacle_ +
           ".";
  }
  std::vector<std::string> costs;
  costs.reserve(quantities_.size());
  for (const Quantity& quantity : quantities_) {
    costs.push_back(
        concat(quantity.cost_per_call ? with_one_decimal(*quantity.cost_per_call) : "unknown", ' ',
               quantity.name));
  }
  return concat("Each call includes the probes' own cost, measured on ", stand_in_, " as ",
                perfhook::detail::join(costs), ".");
}

std::string ProbeCost::share_note() const {
  std::vector<std::string> shares;
  for (const Quantity& quantity : quantities_) {
    if (!quantity.cost_per_call || quantity.total == 0) continue;
    const double share = *quantity.cost_per_call * static_cast<double>(calls_) / quantity.total;
    shares.push_back(concat(with_one_decimal(std::min(share, 1.0) * 100), "% of ",
                            &quantity == quantities_.data() ? "the time" : quantity.name));
  }
  if (shares.empty()) return {};
  return "The probes' own cost is about " + perfhook::detail::join(shares) + ".";
}

}  // namespace perfhook::bpf::detail
