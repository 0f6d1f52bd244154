#pragma once

#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/object.hpp>
#include <perfhook/error.hpp>
#include <perfhook/target.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace perfhook::bpf {
namespace detail {

// What Builder calls is inline, because the shared library exports nothing from `detail`.
struct AttachRequest {
  /// Throws if tasks have been chosen already, and differently.
  void aim_at(const Target& target) {
    if (tasks && *tasks != target) {
      throw Error(ErrorKind::invalid_argument,
                  "cannot aim at both " + tasks->to_string() + " and " + target.to_string(),
                  "give one of pid, tid, cgroup and target; attach again for a second scope");
    }
    tasks = target;
    if (target.cpus()) add_cpus(*target.cpus());
  }
  /// Throws if both a cookie and indexes are asked for.
  void choose_cookie(uint64_t value, bool is_index) {
    if (cookie && indexes_sites != is_index) {
      throw Error(ErrorKind::invalid_argument,
                  "a handler's cookie cannot be both a given value and the index of its site",
                  "use one of cookie() and index_sites()");
    }
    cookie = value;
    indexes_sites = is_index;
  }
  void add_cpus(const CpuSet& more) { cpus = cpus.value_or(CpuSet{}) | more; }
  [[nodiscard]] bool has_scope() const noexcept { return tasks || cpus; }
  [[nodiscard]] Target target() const;

  std::string handler;
  /// With `indexes_sites` it is 0, which is the index of a hook's only site.
  std::optional<uint64_t> cookie;
  bool indexes_sites = false;
  std::optional<Target> tasks;
  std::optional<CpuSet> cpus;
};

}  // namespace detail

/// The calls that every builder has, such as Kprobe and PerfEvent. By default the handler sees the
/// whole system. Use at most one of pid(), tid(), cgroup() and target(); cpu() narrows any of them.
template <class Self>
class Builder {
 public:
  /// The handler's function name. It can be left out if the object has only one of the right type.
  Self& handler(std::string name) {
    request_.handler = std::move(name);
    return self();
  }
  /// What bpf_get_attach_cookie() gives the handler. attach() throws on a kernel without cookies.
  Self& cookie(uint64_t value) {
    request_.choose_cookie(value, false);
    return self();
  }
  /// Makes the handler's cookie the index in Attachment::sites() of the site that was hit. attach()
  /// throws on a kernel without cookies, and for returns of functions that cannot be told apart.
  Self& index_sites() {
    request_.choose_cookie(0, true);
    return self();
  }

  /// Every thread and descendant of a process, present and future.
  Self& pid(int id) { return target(Target::process(id)); }
  /// One thread alone.
  Self& tid(int id) { return target(Target::thread(id)); }
  /// Every task in a cgroup or below it.
  Self& cgroup(std::string path) { return target(Target::cgroup(std::move(path))); }
  Self& target(const Target& scope) {
    request_.aim_at(scope);
    return self();
  }
  /// Only on this CPU. Call it again to add another.
  Self& cpu(int number) {
    request_.add_cpus({number});
    return self();
  }

 protected:
  [[nodiscard]] const detail::AttachRequest& request() const noexcept { return request_; }

 private:
  Self& self() noexcept { return static_cast<Self&>(*this); }

  detail::AttachRequest request_;
};

}  // namespace perfhook::bpf
