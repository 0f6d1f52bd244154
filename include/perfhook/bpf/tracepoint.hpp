#pragma once

#include <perfhook/bpf/builder.hpp>

#include <string>
#include <utility>

namespace perfhook::bpf {

/// Runs a SEC("tracepoint") handler on the record that a tracepoint writes. Whatever it returns,
/// other perf users still see the hit. tracefs need not be mounted.
///
///     auto attached = Tracepoint{"sched", "sched_switch"}.handler("on_switch").attach(object);
class Tracepoint : public Builder<Tracepoint> {
 public:
  Tracepoint(std::string category, std::string name)
      : category_(std::move(category)), name_(std::move(name)) {}

  [[nodiscard]] Attachment attach(const Object& object) const;

 private:
  std::string category_;
  std::string name_;
};

/// Runs a SEC("raw_tp") handler on a tracepoint's own arguments, with no record made. It costs less
/// for each hit than Tracepoint, and detaches at once rather than in tens of milliseconds.
///
///     auto attached = RawTracepoint{"sched_switch"}.handler("on_switch").attach(object);
class RawTracepoint : public Builder<RawTracepoint> {
 public:
  explicit RawTracepoint(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] Attachment attach(const Object& object) const;

 private:
  std::string name_;
};

}  // namespace perfhook::bpf
