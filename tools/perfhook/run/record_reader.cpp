#include "run/record_reader.hpp"

#include "base/text.hpp"
#include "report/text.hpp"
#include "run/map_reader.hpp"

namespace perfhook::cli {
namespace {

Value record_key(uint64_t index) { return Value::Record{{"index", index}}; }

}  // namespace

RecordReader::RecordReader(const bpf::Object& object, const bpf::MapInfo& map,
                           std::optional<bpf::Type> type, const bpf::PerfBufferOptions& options)
    : map_(map.name),
      type_(std::move(type)),
      stream_(object, map_, options),
      is_perf_buffer_(map.kind == bpf::MapKind::perf_event_array) {}

Value RecordReader::decode(std::span<const std::byte> record) {
  constexpr size_t most_padding = 7;
  if (!type_) return bpf::Type::opaque(record.size()).decode(record);
  saw_longer_ = saw_longer_ || record.size() > type_->size() + most_padding;
  if (record.size() >= type_->size()) return type_->decode(record);

  // Handlers often send only the used part of a closing text field.
  saw_shorter_ = true;
  std::vector<std::byte> whole(record.begin(), record.end());
  whole.resize(type_->size());
  return type_->decode(whole);
}

Table RecordReader::empty_table() const {
  const Value zeroes = type_ ? decode_zeroes(*type_) : Value();
  return {.name = map_,
          .measure = Measure::record,
          .shows_name = true,
          .specimen = Row{record_key(0), zeroes}};
}

Table RecordReader::read() {
  Table table = empty_table();
  stream_.poll(std::chrono::milliseconds(0), [&](std::span<const std::byte> record) {
    table.rows.push_back({record_key(count_++), decode(record)});
  });
  return table;
}

std::vector<std::string> RecordReader::notes() const {
  std::vector<std::string> notes = stream_.notes();
  if (count_ == 0) return notes;
  if (!type_) {
    notes.push_back(formatted("records of {} are shown in hex; --record {}=TYPE decodes them",
                              quote(map_), map_));
    return notes;
  }
  const auto mismatch = [&](const std::string& how, const std::string& effect) {
    notes.push_back(formatted("some records of {} are {} than {} ({}); {}", quote(map_), how,
                              type_->name(), counted(type_->size(), "byte"), effect));
  };
  if (saw_shorter_) mismatch("shorter", "the bytes that they lack are read as zero");
  if (saw_longer_) mismatch("longer", "the rest is not shown");
  return notes;
}

}  // namespace perfhook::cli
