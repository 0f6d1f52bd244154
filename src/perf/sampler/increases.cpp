#include "perf/sampler/increases.hpp"

#include <utility>

#include "perf/record/parser.hpp"

namespace perfhook::detail {

void Increases::apply(Record& record) {
  const Sample* sample = record.sample();
  if (sample == nullptr || sample->values().empty()) return;
  const Packed<uint64_t> values = sample->values();
  Previous& previous = previous_[RecordParser::stream_id(*sample)];
  previous.tid = sample->tid();
  previous.time = sample->time();
  previous.values.resize(values.size());
  deltas_.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    deltas_[i] = values[i] - std::exchange(previous.values[i], values[i]);
  }
  RecordParser::set_deltas(record, deltas_);
}

void Increases::finish_round() {
  if (const auto oldest = std::exchange(oldest_live_id_, std::nullopt)) {
    std::erase_if(previous_, [&](const auto& entry) { return entry.first < *oldest; });
  }
  if (!exits_in_last_round_.empty()) {
    std::erase_if(previous_, [&](const auto& entry) {
      const auto ended = exits_in_last_round_.find(entry.second.tid);
      // A later sample comes from a new thread with the same id.
      return ended != exits_in_last_round_.end() && entry.second.time <= ended->second;
    });
    exits_in_last_round_.clear();
  }
  std::swap(exits_in_last_round_, exits_in_this_round_);
}

}  // namespace perfhook::detail
