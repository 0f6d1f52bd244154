#include "run/map_reader.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

using bpf::MapKind;

Table::Layout layout_of(MapKind kind) {
  if (kind == MapKind::globals || kind == MapKind::constants) return Table::Layout::field_per_line;
  return kind == MapKind::array ? Table::Layout::sparse : Table::Layout::largest_first;
}

// A stack map has no BTF, but its layout is the kernel's: addresses, leaf first, up to a zero.
Value stack_addresses(bpf::RawMap::Bytes entry) {
  Value::List frames;
  for (; entry.size() >= sizeof(uint64_t); entry = entry.subspan(sizeof(uint64_t))) {
    uint64_t address = 0;
    std::memcpy(&address, entry.data(), sizeof address);
    if (address == 0) break;
    frames.emplace_back(detail::hex(address));
  }
  return frames;
}

std::vector<Row> stack_rows(const bpf::RawMap& map) {
  std::vector<Row> rows;
  map.for_each_batch([&](size_t count, bpf::RawMap::Bytes keys, bpf::RawMap::Bytes values) {
    for (size_t i = 0; i < count; ++i) {
      uint32_t id = 0;
      std::memcpy(&id, keys.subspan(i * sizeof id).data(), sizeof id);
      rows.push_back({id, stack_addresses(values.subspan(i * map.entry_size(), map.entry_size()))});
    }
  });
  return bpf::merge_rows(std::move(rows));
}

}  // namespace

Value decode_zeroes(const bpf::Type& type) {
  return type.decode(std::vector<std::byte>(type.size()));
}

MapReader::MapReader(const bpf::Object& object, const bpf::MapInfo& info, Options options)
    : map_(object.raw_map(info.name)),
      options_(options),
      blank_{.name = info.name,
             .measure = options.gauge ? Measure::gauge : Measure::counter,
             .layout = layout_of(info.kind),
             .shows_name = true} {
  if (!info.per_cpu || !(options.per_cpu || map_.value_type().is_opaque())) {
    blank_.specimen = {decode_zeroes(map_.key_type()), decode_zeroes(map_.value_type())};
  }
  if (!subtracts() || info.kind == MapKind::constants) return;
  // A variable has a first value, and a pinned map has what earlier runs left in it.
  earlier_ = content();
  loses_keys_ = object.deletes_from(info.name);
}

std::vector<Row> MapReader::content() const {
  if (map_.info().kind == MapKind::stack_trace) return stack_rows(map_);
  using CpuValues = bpf::RawMap::CpuValues;
  return map_.rows(options_.per_cpu ? CpuValues::apart : CpuValues::summed);
}

// The first report has every variable and element, so that one which stays at 0 is seen to exist.
std::vector<Row> MapReader::changes_to(const std::vector<Row>& content) const {
  const MapKind kind = map_.info().kind;
  if (!is_first_report_ || (kind != MapKind::array && kind != MapKind::globals)) {
    return bpf::subtract_rows(content, earlier_);
  }
  std::vector<Row> changes = content;
  for (size_t i = 0; i < changes.size(); ++i) changes[i].value -= earlier_.at(i).value;
  return changes;
}

Table MapReader::report(std::vector<Row> content) {
  Table table = blank_;
  was_full_ =
      was_full_ || (map_.info().kind == MapKind::hash && content.size() >= map_.info().capacity);
  if (!subtracts()) {
    table.rows = std::move(content);
    return table;
  }
  const auto by_key = [](const Row& a, const Row& b) { return a.key < b.key; };
  loses_keys_ = loses_keys_ || !std::includes(content.begin(), content.end(), earlier_.begin(),
                                              earlier_.end(), by_key);
  table.rows = changes_to(content);
  earlier_ = std::move(content);
  is_first_report_ = false;
  return table;
}

std::vector<std::string> MapReader::notes() const {
  std::vector<std::string> notes;
  const std::string& name = map_.info().name;
  if (was_full_) {
    notes.push_back(
        formatted("map {} has filled its room for {}, so it may have lost others; raise it with "
                  "--map-size {}=N",
                  quote(name), counted(map_.info().capacity, "key"), name));
  }
  if (loses_keys_) {
    notes.push_back(
        formatted("keys of map {} are deleted or evicted, and --delta misses what a key gained "
                  "after the last report that had it; count in the kit's PERFHOOK_SUMS, or show "
                  "the map as it stands with --gauge {}",
                  quote(name), name));
  }
  return notes;
}

}  // namespace perfhook::cli
