#include <perfhook/error.hpp>
#include <perfhook/profile/builder.hpp>
#include <perfhook/profile/profiler.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/handle.hpp"
#include "bpf/stacks/cut_stacks.hpp"
#include "built_in/profile/profile.h"
#include "profile/source/caveats.hpp"
#include "profile/source/sampling.hpp"

namespace perfhook::profile {
namespace {

std::optional<std::string> describe_cut_stacks(const Profile& profile,
                                               const bpf::StackOptions& options) {
  bpf::detail::CutStacks cuts;
  for (const Stack& stack : profile.stacks) {
    cuts.add(stack.samples, stack.cut,
             std::any_of(stack.frames.begin(), stack.frames.end(), [&](uint32_t frame) {
               return bpf::detail::CutStacks::is_return_probe(profile.frames[frame].name);
             }));
  }
  return cuts.note(options);
}

}  // namespace

struct Profiler::Impl {
  explicit Impl(ProfilerOptions asked)
      : options(std::move(asked)),
        handlers(detail::load_profile_handlers(options)),
        path_sums(object.sums<perfhook_path, perfhook_path_totals>("paths")),
        unsampled(object.sums<perfhook_comm, perfhook_increases>("unsampled")),
        samples_taken(object.global<uint64_t>("samples_taken")),
        stacks(object, options.target, options.stacks),
        sampling(object, options) {}

  [[nodiscard]] Stack stack_of(const perfhook_comm& comm,
                               const perfhook_path_totals& totals) const {
    return {.comm = {comm.text, ::strnlen(comm.text, sizeof comm.text)},
            .samples = totals.samples,
            .weight = totals.weight,
            .with = {totals.with.of, totals.with.of + options.with.size()}};
  }

  void add_unsampled(const perfhook_comm& comm, const perfhook_increases& with) {
    if (std::all_of(std::begin(with.of), std::end(with.of), std::logical_not{})) return;
    paths.add(stack_of(comm, {.with = with}), unsampled_mark);
  }

  void add_paths(const bpf::Sums<perfhook_path, perfhook_path_totals>::Entries& entries) {
    for (const auto& [key, totals] : entries) {
      const auto id = std::bit_cast<bpf::StackId>(key.stack);
      Stack stack = stack_of(key.comm, totals);
      if (const bpf::CapturedStack* captured = stacks.find(id)) {
        stack.cut = captured->is_cut();
        paths.add(stack, captured->frames());
      } else {
        paths.add(stack, lost_mark);
        if (!id.is_lost()) unknown_stacks += totals.samples;
      }
      weight += totals.weight;
    }
  }

  void drain() {
    add_paths(path_sums.drain());
    stacks.forget_unused();
    stacks_since_drain = 0;
    if (options.with.empty()) return;
    for (const auto& [comm, with] : unsampled.drain()) add_unsampled(comm, with);
  }

  // With the handlers stopped, there is none to wait for.
  void take_the_rest() {
    add_paths(path_sums.peek());
    if (options.with.empty()) return;
    for (const auto& [comm, with] : unsampled.peek()) add_unsampled(comm, with);
    for (const auto& [task, rest] : object.map<uint64_t, perfhook_carried>("carried").snapshot()) {
      add_unsampled(rest.comm, rest.with);
    }
  }

  ProfilerOptions options;
  detail::ProfileHandlers handlers;
  const bpf::Object& object = handlers.object;
  bpf::Sums<perfhook_path, perfhook_path_totals> path_sums;
  bpf::Sums<perfhook_comm, perfhook_increases> unsampled;
  bpf::Global<uint64_t> samples_taken;
  bpf::StackReader stacks;
  detail::Sampling sampling;

  ProfileBuilder paths;
  size_t stacks_since_drain = 0;
  uint64_t unknown_stacks = 0;
  uint64_t weight = 0;
  std::optional<uint64_t> final_count;
  Loss loss_read;
  std::chrono::steady_clock::time_point interval_start = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> stop_time;
};

Profiler::Profiler(const ProfilerOptions& options) : impl_(std::make_unique<Impl>(options)) {}
Profiler::Profiler(Profiler&& other) noexcept = default;
Profiler& Profiler::operator=(Profiler&& other) noexcept = default;
Profiler::~Profiler() = default;

Profiler::Impl& Profiler::impl() const {
  return *perfhook::detail::unless_moved(impl_, "Profiler");
}

void Profiler::poll(std::chrono::milliseconds timeout) {
  Impl& self = impl();
  self.stacks_since_drain += self.stacks.poll(timeout);
  if (!self.stop_time && self.stacks_since_drain >= self.options.max_stacks / 4) self.drain();
}

int Profiler::fd() const { return impl().stacks.fd(); }

void Profiler::refresh() {
  impl().stacks.refresh();
  impl().sampling.refresh();
}

void Profiler::stop() {
  Impl& self = impl();
  if (self.stop_time) return;
  self.sampling.stop();
  self.stop_time = std::chrono::steady_clock::now();
  self.final_count = self.sampling.count_of_tasks();
  self.take_the_rest();
}

Profile Profiler::drain() {
  Impl& self = impl();
  const auto now = std::chrono::steady_clock::now();
  const auto end = self.stop_time.value_or(now);
  Profile profile{.event = event().name(),
                  .weight_is_time = event().is_clock(),
                  .rate = self.sampling.rate(),
                  .start = std::chrono::system_clock::now() - (now - self.interval_start),
                  .duration = end - self.interval_start};
  for (const Event& event : self.options.with) profile.with_events.push_back(event.name());
  if (!self.stop_time) self.drain();
  self.interval_start = end;
  self.paths.move_into(profile, [&](auto locations) { return self.stacks.symbolize(locations); });

  const Loss total = loss();
  profile.loss = total - std::exchange(self.loss_read, total);
  profile.notes = notes();
  if (auto note = describe_cut_stacks(profile, self.options.stacks)) {
    profile.notes.push_back(std::move(*note));
  }
  if (self.options.target.kind() == Target::Kind::system) return profile;
  if (auto note = detail::describe_interrupt_share(profile)) {
    profile.notes.push_back(std::move(*note));
  }
  return profile;
}

const Event& Profiler::event() const { return impl().sampling.event(); }

uint64_t Profiler::samples() const { return impl().samples_taken.get(); }

Loss Profiler::loss() const {
  Impl& self = impl();
  Loss loss = self.object.loss();
  loss += self.sampling.loss();
  loss += self.stacks.loss();
  return loss.add(Loss::Kind::stack_lost, self.unknown_stacks);
}

std::vector<std::string> Profiler::notes() const {
  const Impl& self = impl();
  std::vector<std::string> notes = self.sampling.notes();
  for (std::string& note : self.stacks.notes()) notes.push_back(std::move(note));
  if (self.stop_time && samples() == 0) {
    notes.push_back(detail::explain_no_samples(event(), self.sampling.rate(), self.options.target));
  }
  const detail::SampleTotals totals{
      samples(), self.weight, self.stop_time ? self.sampling.throttles() : 0, self.final_count};
  for (auto note : {detail::describe_missing_weight(event(), totals),
                    detail::describe_skid(event(), self.options.stacks.symbols.source_lines)}) {
    if (note) notes.push_back(std::move(*note));
  }
  return notes;
}

}  // namespace perfhook::profile
