#include <unistd.h>
#include <perfhook/error.hpp>
#include <perfhook/overflow_signal.hpp>

#include <cerrno>

#include "base/handle.hpp"
#include "base/text.hpp"
#include "perf/attr.hpp"
#include "perf/signal/signal_source.hpp"
#include "sys/owner.hpp"

namespace perfhook {
namespace {

// The kernel keeps a period for each thread and CPU, so "after N events" holds for one thread only.
Target counted_thread(const Target& target) {
  if (target.kind() != Target::Kind::thread || target.starts_at_exec()) {
    throw Error(ErrorKind::invalid_argument,
                formatted("a signal cannot follow the events of {}{}", target.to_string(),
                          target.starts_at_exec() ? " from an exec" : ""),
                "aim at one running thread, with an OverflowSignal for each");
  }
  if (target.id() != 0) return target;
  const Target caller = Target::thread(::gettid());
  return target.cpus() ? caller.on_cpus(*target.cpus()) : caller;
}

detail::SignalPlan plan_signal(const Event& event, uint64_t events,
                               const OverflowSignalOptions& options) {
  const Rate period = detail::choose_rate(event, Rate::period(events));
  const Target target = counted_thread(options.target);
  const int signal = options.signal.value_or(options.synchronous ? SIGTRAP : SIGIO);
  const int receiver = options.receiver.value_or(target.id());
  if (signal < 1 || signal > SIGRTMAX) {
    throw Error(ErrorKind::invalid_argument, formatted("{} is not a signal", signal),
                formatted("use a number from 1 to {}, such as SIGRTMIN", SIGRTMAX));
  }
  if (receiver <= 0) {
    throw Error(ErrorKind::invalid_argument, formatted("{} is not a thread id", receiver),
                "give the receiver's gettid(), or none for the counted thread");
  }
  if (options.synchronous && (signal != SIGTRAP || receiver != target.id())) {
    throw Error(ErrorKind::invalid_argument,
                "a synchronous signal is always SIGTRAP, and goes to the counted thread",
                "leave out the signal and the receiver");
  }
  return {event,
          period,
          target,
          signal,
          receiver,
          options.repeat,
          options.synchronous,
          options.adjust_attr};
}

}  // namespace

struct OverflowSignal::Impl {
  explicit Impl(detail::SignalPlan plan)
      : source(plan.event.is_clock() && !plan.repeat
                   ? detail::open_cpu_timer_source(plan)
                   : detail::open_overflow_source(std::move(plan))) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { disarm(); }

  void disarm() const noexcept {
    const int interrupted_errno = errno;
    if (owner.is_this_process()) source->disarm();
    errno = interrupted_errno;
  }

  std::unique_ptr<detail::SignalSource> source;
  sys::Owner owner;
};

OverflowSignal::OverflowSignal(const Event& event, uint64_t events,
                               const OverflowSignalOptions& options)
    : impl_(std::make_unique<Impl>(plan_signal(event, events, options))) {}
OverflowSignal::OverflowSignal(OverflowSignal&& other) noexcept = default;
OverflowSignal& OverflowSignal::operator=(OverflowSignal&& other) noexcept = default;
OverflowSignal::~OverflowSignal() = default;

OverflowSignal::Impl& OverflowSignal::impl() const {
  return *detail::unless_moved(impl_, "OverflowSignal");
}

void OverflowSignal::arm() {
  impl().owner.require_this_process("OverflowSignal");
  impl_->source->arm();
}

void OverflowSignal::disarm() noexcept {
  if (impl_) impl_->disarm();
}

bool OverflowSignal::sent(const siginfo_t& info) const noexcept {
  return impl_ && impl_->source->sent(info);
}

std::vector<std::string> OverflowSignal::notes() const { return impl().source->notes(); }

}  // namespace perfhook
