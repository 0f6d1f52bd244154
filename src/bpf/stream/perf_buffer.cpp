#include "base/notes.hpp"
#include "bpf/overflow/counter_array.hpp"
#include "bpf/stream/source.hpp"
#include "perf/sampler/ring_set.hpp"

namespace perfhook::bpf::detail {
namespace {

class PerfBufferSource final : public StreamSource {
 public:
  PerfBufferSource(RawMap array, std::optional<size_t> record_size,
                   const PerfBufferOptions& options)
      : StreamSource(std::move(array), record_size),
        rings_(poller(),
               {.size = options.ring_size, .least_size = record_size.value_or(0) + framing}),
        outputs_(std::make_shared<CounterArray>(map(), CounterArray::Holds::outputs)) {
    const perfhook::detail::EventRequest request = rings_.serve(
        {.event = events::bpf_output(),
         .rate = Rate::period(1),
         .configure = [](perf_event_attr& attr) { attr.sample_type = PERF_SAMPLE_RAW; },
         .equip = [this](const auto& slot, int fd) { return outputs_->insert(slot.cpu, fd); }});
    rings_.within_budget([&] { events_.emplace(std::vector{request}, Target::system()); });
    events_->enable();
  }

  Loss loss() override { return rings_.loss().add(Loss::Kind::cpu_gaps, events_->cpu_gaps()); }
  [[nodiscard]] std::vector<std::string> notes() const override {
    return gather_notes(rings_.notes(), outputs_->notes());
  }

 private:
  // A record's header, size and padding, and the record of a loss that may have to precede it.
  static constexpr size_t framing = 48;

  size_t drain(const RawStream::Callback& callback) override {
    size_t count = 0;
    const auto pass_on = [&](const Record& record) {
      const Sample* sample = record.sample();
      if (sample == nullptr) return;
      check_size(sample->raw().size(), sizeof(uint64_t) - 1);
      callback(sample->raw());
      ++count;
    };
    rings_.drain(std::ref(pass_on));
    return count;
  }

  void follow_cpus() override {
    rings_.within_budget([&] { events_->refresh(); });
  }

  perfhook::detail::RingSet rings_;
  std::shared_ptr<CounterArray> outputs_;
  std::optional<perfhook::detail::EventSet> events_;
};

}  // namespace

std::shared_ptr<StreamSource> open_perf_buffer(RawMap map, std::optional<size_t> record_size,
                                               const PerfBufferOptions& options) {
  return std::make_shared<PerfBufferSource>(std::move(map), record_size, options);
}

}  // namespace perfhook::bpf::detail
