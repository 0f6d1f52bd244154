#include "measure/latency/probe_cost.hpp"

#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <cmath>

#include "base/text.hpp"
#include "measure/latency/call_timer.hpp"

// Functions that do nothing, in each CallShape. A compiler would choose its own first instruction.
#if defined(__aarch64__)
#define PERFHOOK_EMULATED "adr x9, .\n"
#define PERFHOOK_STEPPED "add x9, x0, 1\n"
#define PERFHOOK_JUMP "b perfhook_empty_stepped\n"
#else
#define PERFHOOK_EMULATED "nop\n"
#define PERFHOOK_STEPPED "lea 1(%rdi), %eax\n"
#define PERFHOOK_JUMP "jmp perfhook_empty_stepped\n"
#endif
#define PERFHOOK_EMPTY_FUNCTION(name, code)                                                        \
  extern "C" [[gnu::visibility("hidden")]] void name();                                            \
  asm(".pushsection .text\n.balign 16\n.globl " #name "\n.hidden " #name "\n.type " #name          \
      ", %function\n" #name ":\n.cfi_startproc\n" code ".cfi_endproc\n.size " #name ", . - " #name \
      "\n.popsection")

PERFHOOK_EMPTY_FUNCTION(perfhook_empty_emulated, PERFHOOK_EMULATED "ret\n");
PERFHOOK_EMPTY_FUNCTION(perfhook_empty_stepped, PERFHOOK_STEPPED "ret\n");
PERFHOOK_EMPTY_FUNCTION(perfhook_empty_emulated_jump, PERFHOOK_EMULATED PERFHOOK_JUMP);
PERFHOOK_EMPTY_FUNCTION(perfhook_empty_stepped_jump, PERFHOOK_STEPPED PERFHOOK_JUMP);

namespace perfhook::bpf::detail {
namespace {

// The caller may be counting its own system calls, but hardly this one.
void call_getegid() { ::syscall(SYS_getegid); }

// Calls are direct, as these functions have no landing pad for an indirect one.
void call_empty_function(CallShape shape) {
  if (shape.jumps)
    return shape.steps_entry ? perfhook_empty_stepped_jump() : perfhook_empty_emulated_jump();
  return shape.steps_entry ? perfhook_empty_stepped() : perfhook_empty_emulated();
}

// The library may be part of the program, or a file of its own.
Hook hook_on_empty_function(CallShape shape) {
  const std::array functions{perfhook_empty_emulated, perfhook_empty_stepped,
                             perfhook_empty_emulated_jump, perfhook_empty_stepped_jump};
  const auto function = functions.at((shape.jumps ? 2 : 0) + (shape.steps_entry ? 1 : 0));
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
  std::string name = search.file.empty() ? "/proc/self/exe" : search.file;
  if (::realpath(name.c_str(), path.data()) != nullptr) name = path.data();
  return Hook::parse(formatted("uprobe:{}:+{}", name, search.offset)).forced();
}

template <class Call>
Calls time_own_calls(CallTimer& timer, const Hook& hook, const Call& call) {
  constexpr int rounds = 200;
  timer.attach(hook, Target{});
  // The first calls fault the kernel's trampolines in.
  for (int i = 0; i < 10; ++i) call();
  static_cast<void>(timer.drain());
  for (int i = 0; i < rounds; ++i) call();
  timer.stop();
  std::vector<Calls> calls = timer.drain();
  if (calls.empty()) throw Error(ErrorKind::failed, "the probes did not fire", "");
  return std::move(calls.front());
}

// In units of the plainest system call, which holds on fast machines and in emulators alike.
double most_that_probes_cost() {
  constexpr int system_calls = 1000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 20; ++i) call_getegid();
  const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
  return taken.count() / 20 * system_calls;
}

std::string with_one_decimal(double number) {
  const auto tenths = static_cast<uint64_t>(std::llround(number * 10));
  return tenths >= 1000 || tenths % 10 == 0 ? formatted("{}", (tenths + 5) / 10)
                                            : formatted("{}.{}", tenths / 10, tenths % 10);
}

}  // namespace

ProbeCost::ProbeCost(Hook hook, std::vector<std::vector<Event>> groups)
    : hook_(std::move(hook)),
      groups_(std::move(groups)),
      quantities_{{"ns"}},
      ceiling_(most_that_probes_cost()),
      matters_(!groups_.empty()) {
  for (const std::vector<Event>& group : groups_) {
    for (const Event& event : group) quantities_.push_back({event.name()});
  }
}

void ProbeCost::measure() {
  is_measured_ = true;
  const bool is_user = hook_.kind() == Hook::Kind::uprobe;
  std::optional<CallTimer> timer;
  const auto make_timer = [&] {
    timer.emplace(is_user ? Hook::Kind::uprobe : Hook::Kind::syscall,
                  HitKeys{hook_, {}, {}, HitKeys::Of::call}, LatencyOptions{.with = groups_});
  };
  if (!groups_.empty()) make_timer();
  try {
    if (!timer) make_timer();
    const Calls calls = is_user
                            ? time_own_calls(*timer, hook_on_empty_function(shape_),
                                             [&] { call_empty_function(shape_); })
                            : time_own_calls(*timer, Hook::parse("syscall:getegid"), call_getegid);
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
  // The cost matters where it is a quarter of a typical call's time.
  const double quarter = static_cast<double>(calls.times().percentile(50).value_or(UINT64_MAX)) / 4;
  if (!is_measured_ && quarter < ceiling_) measure();
  matters_ = matters_ || quarter < quantities_.front().cost_per_call.value_or(ceiling_);
  calls_ += calls.times().count();
  quantities_.front().total += static_cast<double>(calls.times().sum());
  for (size_t i = 0; i < calls.counts().size(); ++i) {
    quantities_[i + 1].total += static_cast<double>(calls.counts()[i].scaled().value_or(0));
  }
}

std::string ProbeCost::cost_note() const {
  if (!matters_) return {};
  if (!obstacle_.empty()) {
    return formatted("The totals include the probes' own cost, which could not be measured: {}.",
                     obstacle_);
  }
  std::vector<std::string> costs;
  costs.reserve(quantities_.size());
  for (const Quantity& quantity : quantities_) {
    costs.push_back(formatted(
        "{} {}", quantity.cost_per_call ? with_one_decimal(*quantity.cost_per_call) : "unknown",
        quantity.name));
  }
  return formatted("Each call includes the probes' own cost, measured on {} as {}.",
                   hook_.kind() == Hook::Kind::uprobe ? "an empty function" : "getegid",
                   perfhook::detail::join(costs));
}

std::string ProbeCost::share_note() const {
  std::vector<std::string> shares;
  for (const Quantity& quantity : quantities_) {
    if (!quantity.cost_per_call || quantity.total == 0) continue;
    const double share = *quantity.cost_per_call * static_cast<double>(calls_) / quantity.total;
    shares.push_back(formatted("{}% of {}", with_one_decimal(std::min(share, 1.0) * 100),
                               &quantity == quantities_.data() ? "the time" : quantity.name));
  }
  if (shares.empty() || !matters_) return {};
  return formatted("The probes' own cost is about {}.", perfhook::detail::join(shares));
}

}  // namespace perfhook::bpf::detail
