#include <bpf/libbpf.h>
#include <perfhook/bpf/hit_count.hpp>
#include <perfhook/bpf/perf_event.hpp>
#include <perfhook/bpf/tracepoint.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <algorithm>

// The skeleton has a variable of this type, from usdt.bpf.h.
#ifndef _Bool
#define _Bool bool  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
#endif
#include <count.skel.h>
#include <count_stacks.skel.h>
#include <map>

#include "base/key_limit.hpp"
#include "base/text.hpp"
#include "bpf/stacks/cut_stacks.hpp"
#include "bpf/stacks/stack_record.hpp"
#include "event/missing_rate.hpp"
#include "measure/frame/measurement_impl.hpp"
#include "measure/values/hit_keys.hpp"
#include "sys/tracefs.hpp"

namespace perfhook::bpf {
namespace {

using detail::HitKeys;
using perfhook::detail::quote;

constexpr const char* raw_counter = "count_raw";

// A stack that was copied out has an id, and so a key, of its own. poll() empties the map after so
// many, and the map has room for those and for a ring full of further ones.
constexpr size_t stacks_between_drains = 16'384;
constexpr uint64_t room_for_copies = 49'152;

bool may_copy_stacks(const HitKeys& keys, const HitCountOptions& options) {
  return keys.has_stack() && options.stacks.unwind != Unwind::frame_pointers;
}

struct HitMap {
  const char* name;
  uint32_t words;
};

HitMap hit_map_for(const HitKeys& keys) {
  if (keys.words() <= PERFHOOK_SHORT_KEY_WORDS) return {"short_hits", PERFHOOK_SHORT_KEY_WORDS};
  if (keys.words() <= PERFHOOK_MEDIUM_KEY_WORDS) return {"medium_hits", PERFHOOK_MEDIUM_KEY_WORDS};
  if (keys.has_stack()) return {"long_hits", PERFHOOK_STACK_KEY_WORDS};
  return {"long_hits", PERFHOOK_LONG_KEY_WORDS};
}

void require_overflows(const Event& event) {
  const bool is_single = event.kind() == EventKind::breakpoint ||
                         (event.kind() == EventKind::software && !event.is_clock());
  if (event.rate() || is_single) return;
  throw perfhook::detail::missing_rate(event, "it has no hits");
}

std::string counting_handler_for(const Hook& hook) {
  switch (hook.kind()) {
    case Hook::Kind::event:
      require_overflows(hook.event().value());
      return "count_overflow";
    case Hook::Kind::tracepoint:
    case Hook::Kind::syscall:
      return "count_record";
    case Hook::Kind::raw_tracepoint:
      return raw_counter;
    case Hook::Kind::kprobe:
    case Hook::Kind::uprobe:
      return "count_probe";
    case Hook::Kind::usdt:
      return "count_usdt";
    case Hook::Kind::bound:
      break;
  }
  throw Error(ErrorKind::invalid_argument,
              quote(hook.to_string()) + " takes only a handler that was compiled for it",
              "use kprobe:FUNCTION, kretprobe:FUNCTION or rawtracepoint:NAME");
}

// A raw tracepoint has no category, and a probe made in tracefs can be given any name. So the two
// are surely one hook only if no other category has the name.
bool may_be_counted_raw(const Hook& hook, const HitKeys& keys) {
  if (hook.kind() != Hook::Kind::tracepoint || keys.reads_context()) return false;
  if (hook.category() == "syscalls") return false;
  static_cast<void>(TracepointFormat::find(hook.category(), hook.name()));
  const sys::Tracefs tracefs;
  for (const std::string& category : tracefs.categories()) {
    if (category != hook.category() && tracefs.format(category, hook.name())) return false;
  }
  return true;
}

Object load_hit_counter(const Hook& hook, const HitKeys& keys, const HitCountOptions& options,
                        const std::string& handler) {
  const uint64_t max_keys = perfhook::detail::checked_max_keys(options.max_keys);
  constexpr std::string_view role = "the program that counts hits";
  auto spec = keys.has_stack() ? ObjectSpec::from_skeleton<count_stacks_bpf>(role)
                               : ObjectSpec::from_skeleton<count_bpf>(role);
  if (keys.has_stack()) StackReader::prepare(spec, options.stacks);
  const bool copies = may_copy_stacks(keys, options);
  if (copies) spec.set_capacity(detail::stack_ring_name, detail::stack_ring_for_bursts);
  const HitMap map = hit_map_for(keys);
  spec.keep_only(std::vector{handler}).set("key_words", map.words);
  if (!keys.empty()) spec.set_capacity(map.name, max_keys + (copies ? room_for_copies : 0));
  if (hook.kind() != Hook::Kind::usdt) {
    spec.set_capacity("__bpf_usdt_specs", 1).set_capacity("__bpf_usdt_ip_to_spec_id", 1);
  }
  keys.configure(spec);
  // Beside the walk of a stack a gate costs nothing, while verifying the walk twice would.
  if (!keys.has_stack()) spec.prepare_for(options.target);
  return spec.load();
}

Attachment attach_hit_counter(const Hook& hook, const Object& object, const std::string& handler,
                              const Target& target) {
  if (hook.event() && !hook.event()->rate()) {
    return PerfEvent{}.event(*hook.event()).sample_period(1).target(target).attach(object);
  }
  if (handler == raw_counter && hook.kind() == Hook::Kind::tracepoint) {
    return RawTracepoint{hook.name()}.handler(handler).target(target).attach(object);
  }
  return hook.attach(object, handler, target);
}

}  // namespace

struct HitCount::Impl final : Measurement::Impl {
  // A raw tracepoint costs less for each hit, and detaches at once. Not every tracepoint has one.
  static std::unique_ptr<Impl> start(const Hook& hook, const HitCountOptions& options) {
    try {
      return std::make_unique<Impl>(hook, options, true);
    } catch (const Error& error) {
      if (hook.kind() != Hook::Kind::tracepoint || error.kind() != ErrorKind::not_found) throw;
    }
    return std::make_unique<Impl>(hook, options, false);
  }

  Impl(const Hook& hook, const HitCountOptions& asked, bool tries_raw)
      : options(asked),
        keys(hook, options.target, options.by, HitKeys::Of::hit),
        handler(tries_raw && may_be_counted_raw(hook, keys) ? raw_counter
                                                            : counting_handler_for(hook)),
        object(load_hit_counter(hook, keys, options, handler)),
        unreadable_hits(object.global<uint64_t>("unreadable_hits")),
        stacks(keys.has_stack()
                   ? std::make_unique<StackReader>(object, options.target, options.stacks)
                   : nullptr),
        attached(attach_hit_counter(hook, object, handler, options.target)) {
    aggregates = {object.raw_aggregate(hit_map_for(keys).name)};
    include(aggregates.front());
    include(attached);
    include(keys);
    if (!stacks) return;
    include_stacks(*stacks);
    include(stack_ring.emplace(object.raw_aggregate(detail::stack_ring_name)));
  }

  void prepare_to_absorb() override { keys.refresh(); }

  void absorb(size_t /*aggregate*/, const Tally& tally, size_t entry) override {
    hits[keys.decode(tally.key(entry), stacks.get())] +=
        detail::read_plain<uint64_t>(tally.sums(entry).data());
  }

  [[nodiscard]] bool needs_room(size_t new_stacks) const override {
    return new_stacks >= stacks_between_drains && may_copy_stacks(keys, options) &&
           hits.size() < options.max_keys;
  }

  [[nodiscard]] std::optional<std::string> describe_cuts() const {
    detail::CutStacks cuts;
    for (const auto& [key, count] : hits) {
      const auto& frames = key.at("stack").items();
      cuts.add(count, frames.at(0) == Value{profile::cut_mark},
               std::any_of(frames.begin(), frames.end(), [](const Value& frame) {
                 return detail::CutStacks::is_return_probe(frame.as_text());
               }));
    }
    return cuts.note(options.stacks);
  }

  [[nodiscard]] Loss loss() const override {
    return Measurement::Impl::loss().add(Loss::Kind::handler_skipped, unreadable_hits.get());
  }

  [[nodiscard]] std::vector<std::string> notes() const override {
    std::vector<std::string> notes = gather_notes(Measurement::Impl::notes(), cut_note);
    if (unreadable_hits.get() != 0) {
      notes.emplace_back(
          "Some hits were skipped because an argument was in a page that is not in memory.");
    }
    return notes;
  }

  HitCountOptions options;
  HitKeys keys;
  std::string handler;
  Object object;
  Global<uint64_t> unreadable_hits;
  std::unique_ptr<StackReader> stacks;
  std::optional<RawAggregate> stack_ring;
  Attachment attached;
  /// Of this interval, and out of the kernel already.
  std::map<Value, uint64_t> hits;
  std::optional<std::string> cut_note;
};

HitCount::HitCount(const Hook& hook, const HitCountOptions& options)
    : Measurement(Impl::start(hook, options), "HitCount") {}

HitCount::Impl& HitCount::impl() const { return static_cast<Impl&>(Measurement::impl()); }

std::vector<Row> HitCount::drain() {
  Impl& self = impl();
  if (self.is_spent()) return {};
  self.collect();
  if (self.stacks) self.cut_note = self.describe_cuts();
  std::vector<Row> rows;
  rows.reserve(self.hits.size());
  while (!self.hits.empty()) {
    const auto entry = self.hits.extract(self.hits.begin());
    rows.push_back({std::move(entry.key()), entry.mapped()});
  }
  return rows;
}

}  // namespace perfhook::bpf
