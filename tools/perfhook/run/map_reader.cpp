#include "run/map_reader.hpp"

#include <array>
#include <charconv>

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
    constexpr int hexadecimal = 16;
    std::array<char, 16> digits{};
    char* end = std::to_chars(digits.begin(), digits.end(), address, hexadecimal).ptr;
    frames.emplace_back("0x" + std::string(digits.data(), end));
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
}

std::vector<Row> MapReader::content() const {
  if (map_.info().kind == MapKind::stack_trace) return stack_rows(map_);
  using CpuValues = bpf::RawMap::CpuValues;
  return map_.rows(options_.per_cpu ? CpuValues::apart : CpuValues::summed);
}

Table MapReader::read() {
  Table table = blank_;
  table.rows = content();
  was_full_ =
      was_full_ || (map_.info().kind == MapKind::hash && table.rows.size() >= map_.info().capacity);
  if (options_.delta && !options_.gauge) {
    std::vector<Row> changes = bpf::subtract_rows(table.rows, earlier_);
    earlier_ = std::exchange(table.rows, std::move(changes));
  }
  return table;
}

std::optional<std::string> MapReader::note() const {
  if (!was_full_) return std::nullopt;
  const std::string& name = map_.info().name;
  return "map " + quote(name) + " has filled its room for " + counted(map_.info().capacity, "key") +
         ", so it may have lost others; raise it with --map-size " + name + "=N";
}

}  // namespace perfhook::cli
