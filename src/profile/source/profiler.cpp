#include <perfhook/error.hpp>
#include <perfhook/profile/builder.hpp>
#include <perfhook/profile/profiler.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "bpf/stacks/cut_stacks.hpp"
#include "built_in/profile/profile.h"
#include "measure/frame/measurement_impl.hpp"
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

struct Profiler::Impl final : bpf::Measurement::Impl {
  explicit Impl(ProfilerOptions asked)
      : options(std::move(asked)),
        handlers(detail::load_profile_handlers(options)),
        samples_taken(object.global<uint64_t>("samples_taken")),
        stacks(object, options.target, options.stacks),
        sampling(object, options) {
    aggregates = {object.sums<perfhook_path, perfhook_path_totals>("paths").raw()};
    if (!options.with.empty()) {
      aggregates.push_back(object.sums<perfhook_comm, perfhook_increases>("unsampled").raw());
    }
    include(object);
    include(sampling);
    include_stacks(stacks);
  }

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

  void absorb(size_t aggregate, const bpf::Tally& tally, size_t entry) override {
    using bpf::detail::read_plain;
    const std::byte* key = tally.key(entry).data();
    const std::byte* sums = tally.sums(entry).data();
    if (aggregate == 0) {
      add_path(read_plain<perfhook_path>(key), read_plain<perfhook_path_totals>(sums));
    } else {
      add_unsampled(read_plain<perfhook_comm>(key), read_plain<perfhook_increases>(sums));
    }
  }

  void add_path(const perfhook_path& key, const perfhook_path_totals& totals) {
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

  [[nodiscard]] bool needs_room(size_t new_stacks) const override {
    return new_stacks >= options.max_stacks / 4;
  }

  // It collects at once, because the notes compare the samples' whole weight with the final count.
  void stop() override {
    bpf::Measurement::Impl::stop();
    stop_time = std::chrono::steady_clock::now();
    final_count = sampling.count_of_tasks();
    if (!options.with.empty()) {
      for (const auto& [task, rest] :
           object.map<uint64_t, perfhook_carried>("carried").snapshot()) {
        add_unsampled(rest.comm, rest.with);
      }
    }
    collect();
  }

  [[nodiscard]] Loss loss() const override {
    return bpf::Measurement::Impl::loss().add(Loss::Kind::stack_lost, unknown_stacks);
  }

  [[nodiscard]] std::vector<std::string> notes() const override {
    const Event& event = sampling.event();
    const detail::SampleTotals totals{samples_taken.get(), weight,
                                      stop_time ? sampling.throttles() : 0, final_count};
    std::vector<std::string> notes = bpf::Measurement::Impl::notes();
    if (stop_time && totals.samples == 0) {
      notes.push_back(detail::explain_no_samples(event, sampling.rate(), options.target));
    }
    return gather_notes(notes, detail::describe_missing_weight(event, totals),
                        detail::describe_skid(event, options.stacks.symbols.source_lines));
  }

  ProfilerOptions options;
  detail::ProfileHandlers handlers;
  const bpf::Object& object = handlers.object;
  bpf::Global<uint64_t> samples_taken;
  bpf::StackReader stacks;
  detail::Sampling sampling;

  ProfileBuilder paths;
  uint64_t unknown_stacks = 0;
  uint64_t weight = 0;
  std::optional<uint64_t> final_count;
  Loss loss_read;
  std::chrono::steady_clock::time_point interval_start = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> stop_time;
};

Profiler::Profiler(const ProfilerOptions& options)
    : Measurement(std::make_unique<Impl>(options), "Profiler") {}

Profiler::Impl& Profiler::impl() const { return static_cast<Impl&>(Measurement::impl()); }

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
  self.collect();
  self.paths.move_into(profile, [&](auto locations) { return self.stacks.symbolize(locations); });
  self.interval_start = end;

  const Loss total = loss();
  profile.loss = total - std::exchange(self.loss_read, total);
  profile.notes = gather_notes(notes(), describe_cut_stacks(profile, self.options.stacks));
  if (self.options.target.kind() != Target::Kind::system) {
    merge_notes(profile.notes, detail::describe_interrupt_share(profile));
  }
  return profile;
}

const Event& Profiler::event() const { return impl().sampling.event(); }

uint64_t Profiler::samples() const { return impl().samples_taken.get(); }

}  // namespace perfhook::profile
