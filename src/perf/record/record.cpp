#include <perfhook/record.hpp>

#include "perf/record/parser.hpp"

namespace perfhook {

Record Record::parse(std::span<const std::byte> bytes, const RecordLayout& layout) {
  return detail::RecordParser::parse(bytes, layout);
}

template <class View>
std::optional<View> Record::view_if(bool matches) const noexcept {
  if (!matches) return std::nullopt;
  return View{detail::RecordView{bytes_.first(bytes_.size() - trailer_size_)}};
}

const Sample* Record::sample() const noexcept {
  return type_ == PERF_RECORD_SAMPLE ? &fields_ : nullptr;
}

std::optional<MmapRecord> Record::mmap() const noexcept {
  return view_if<MmapRecord>(type_ == PERF_RECORD_MMAP || type_ == PERF_RECORD_MMAP2);
}

std::optional<CommRecord> Record::comm() const noexcept {
  return view_if<CommRecord>(type_ == PERF_RECORD_COMM);
}

std::optional<TaskRecord> Record::fork() const noexcept {
  return view_if<TaskRecord>(type_ == PERF_RECORD_FORK);
}

std::optional<TaskRecord> Record::exit() const noexcept {
  return view_if<TaskRecord>(type_ == PERF_RECORD_EXIT);
}

std::optional<SwitchRecord> Record::context_switch() const noexcept {
  return view_if<SwitchRecord>(type_ == PERF_RECORD_SWITCH || type_ == PERF_RECORD_SWITCH_CPU_WIDE);
}

std::optional<LostRecord> Record::lost() const noexcept {
  return view_if<LostRecord>(type_ == PERF_RECORD_LOST || type_ == PERF_RECORD_LOST_SAMPLES);
}

std::optional<ThrottleRecord> Record::throttle() const noexcept {
  return view_if<ThrottleRecord>(type_ == PERF_RECORD_THROTTLE || type_ == PERF_RECORD_UNTHROTTLE);
}

}  // namespace perfhook
