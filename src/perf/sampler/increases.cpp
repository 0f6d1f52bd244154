#include "perf/sampler/increases.hpp"

#include <algorithm>
#include <utility>

#include "perf/record/parser.hpp"

namespace perfhook::detail {

void Increases::apply(Record& record) {
  const Sample* sample = record.sample();
  if (sample == nullptr || sample->values().empty()) return;
  const Packed<uint64_t> values = sample->values();
  Previous& previous = previous_[RecordParser::stream_id(*sample)];
  // A thread that is being reaped has no id left.
  if (sample->tid() > 0) previous.tid = sample->tid();
  previous.values.resize(values.size());
  deltas_.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    deltas_[i] = values[i] - std::exchange(previous.values[i], values[i]);
  }
  RecordParser::set_deltas(record, deltas_);
}

void Increases::finish_round() {
  for (const uint64_t id : gone_) previous_.erase(id);
  gone_.clear();
  if (previous_.size() < next_sweep_at_) return;
  for (const auto& [id, previous] : previous_) {
    if (id < oldest_open_id_ || has_ended_(previous.tid)) gone_.push_back(id);
  }
  next_sweep_at_ = std::max(few_copies, 2 * (previous_.size() - gone_.size()));
}

}  // namespace perfhook::detail
