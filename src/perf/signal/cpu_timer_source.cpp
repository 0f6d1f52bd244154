#include <perfhook/error.hpp>

#include <cerrno>
#include <ctime>

#include "base/text.hpp"
#include "perf/signal/signal_source.hpp"
#include "sys/failure.hpp"
#include "sys/owner.hpp"

namespace perfhook::detail {
namespace {

// The kernel's MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED). libc offers it only for a pthread_t.
clockid_t thread_cpu_clock(int tid) {
  return static_cast<clockid_t>((~static_cast<unsigned>(tid) << 3U) | 6U);
}

class CpuTimerSource final : public SignalSource {
 public:
  explicit CpuTimerSource(const SignalPlan& plan)
      : name_(plan.event.name()), nanoseconds_(plan.period.value()) {
    sigevent notice{};
    notice.sigev_notify = SIGEV_THREAD_ID;
    notice.sigev_signo = plan.signal;
    notice.sigev_value.sival_ptr = this;
    notice._sigev_un._tid = plan.receiver;
    if (::timer_create(thread_cpu_clock(plan.target.id()), &notice, &timer_) == 0) return;
    if (errno != EINVAL) throw sys::failure(errno, "cannot make a timer for " + quote(name_));
    throw Error(
        ErrorKind::not_found,
        formatted(
            "cannot signal thread {} once for the {} of {}: both must be threads of this process",
            plan.receiver, quote(name_), plan.target.to_string()),
        "for another process, let the signal repeat and disarm it after the first", EINVAL);
  }

  // A forked child has no timers, and may have reused this one's id.
  ~CpuTimerSource() override {
    if (owner_.is_this_process()) ::timer_delete(timer_);
  }

  void arm() override {
    constexpr uint64_t second = 1'000'000'000;
    itimerspec when{};
    when.it_value = {static_cast<time_t>(nanoseconds_ / second),
                     static_cast<long>(nanoseconds_ % second)};
    if (::timer_settime(timer_, 0, &when, nullptr) != 0) {
      throw sys::failure(errno, "cannot arm " + quote(name_));
    }
  }

  void disarm() noexcept override {
    const itimerspec never{};
    ::timer_settime(timer_, 0, &never, nullptr);
  }

  [[nodiscard]] bool sent(const siginfo_t& info) const noexcept override {
    return info.si_code == SI_TIMER && info.si_value.sival_ptr == this;
  }

  [[nodiscard]] std::vector<std::string> notes() const override {
    return {quote(name_) +
            " cannot safely stop itself after one signal, so a timer on the thread's CPU time "
            "sends it, up to a scheduler tick late."};
  }

 private:
  std::string name_;
  uint64_t nanoseconds_;
  timer_t timer_{};
  sys::Owner owner_;
};

}  // namespace

std::unique_ptr<SignalSource> open_cpu_timer_source(const SignalPlan& plan) {
  if (plan.synchronous || plan.adjust_attr || plan.target.cpus()) {
    throw Error(ErrorKind::not_supported,
                quote(plan.event.name()) +
                    " signals once through a timer, which cannot be synchronous, keep to some CPUs "
                    "or take an attr",
                "let the signal repeat, and call disarm() in the handler");
  }
  return std::make_unique<CpuTimerSource>(plan);
}

}  // namespace perfhook::detail
