#include "run/object_readers.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "base/notes.hpp"
#include "base/text.hpp"
#include "ranges.hpp"
#include "report/text.hpp"
#include "run/assignment.hpp"

namespace perfhook::cli {
namespace {

using bpf::AggregateKind;
using bpf::MapKind;

bool carries_records(const bpf::MapInfo& map) {
  return map.kind == MapKind::ring_buffer || map.kind == MapKind::perf_event_array;
}

// The maps by name, then the kit's aggregates that are not among them, as maps without entries.
std::vector<bpf::MapInfo> maps_and_aggregates(const bpf::Object& object) {
  std::vector<bpf::MapInfo> maps = object.maps();
  std::sort(maps.begin(), maps.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  for (const bpf::AggregateInfo& aggregate : object.aggregates()) {
    if (aggregate.kind != AggregateKind::sums && aggregate.kind != AggregateKind::histograms)
      continue;
    maps.push_back({.name = aggregate.name, .kernel_type = "aggregate"});
  }
  return maps;
}

// What the options say about single maps, each checked against its map's kind.
struct MapOptions {
  MapOptions(const CommandLine& line, const std::vector<bpf::MapInfo>& maps,
             const HookPlan& hooks) {
    const auto require = [&](bool applies, const std::string& option, const std::string& name,
                             const char* hint) {
      if (applies && !hooks.holds_counters(name)) return;
      throw Error(ErrorKind::invalid_argument,
                  formatted("{} does not apply to the {} map {}", option,
                            find_map(maps, name).kernel_type, quote(name)),
                  applies ? "--attach fills it with counters" : hint);
    };
    for (const std::string& name : line.list("map")) shown.insert(find_map(maps, name).name);
    for (const std::string& name : line.list("gauge")) {
      require(find_map(maps, name).has_entries, "--gauge", name, "name a plain hash or array");
      gauges.insert(name);
    }
    for (const auto& [name, type] : unique_assignments(line, "record")) {
      require(carries_records(find_map(maps, name)), "--record", name,
              "name a ring buffer or a perf buffer");
      record_types.emplace(name, type);
    }
    for (const auto& [name, size] : unique_assignments(line, "map-size")) {
      if (find_map(maps, name).kind != MapKind::perf_event_array) continue;
      require(true, "--map-size", name, "");
      perf_buffers[name].ring_size = parse_size(size, "--map-size " + name, ranges::ring_bytes);
    }
  }

  [[nodiscard]] bool shows(const bpf::MapInfo& map) const {
    if (!shown.empty()) return shown.contains(map.name);
    // libbpf's usdt.bpf.h declares these for the loader to fill.
    return map.kind != MapKind::constants && !map.name.starts_with("__bpf_usdt_");
  }

  std::set<std::string> shown;
  std::set<std::string> gauges;
  std::map<std::string, std::string> record_types;
  std::map<std::string, bpf::PerfBufferOptions> perf_buffers;
};

}  // namespace

void resize_maps(const CommandLine& line, bpf::ObjectSpec& object) {
  std::map<std::string, MapKind> kinds;
  for (const bpf::MapInfo& map : object.maps()) kinds.emplace(map.name, map.kind);
  for (const auto& [name, size] : unique_assignments(line, "map-size")) {
    const MapKind kind = kinds.contains(name) ? kinds.at(name) : MapKind::other;
    if (kind == MapKind::perf_event_array) continue;
    const auto parse = kind == MapKind::ring_buffer ? parse_size : parse_count;
    object.set_capacity(name, parse(size, "--map-size " + name, {}));
  }
}

ObjectReaders::ObjectReaders(const CommandLine& line, const bpf::Object& object,
                             const HookPlan& hooks)
    : aggregates_(line.has("delta")) {
  const std::vector<bpf::MapInfo> maps = maps_and_aggregates(object);
  MapOptions options{line, maps, hooks};
  const auto shows_cpus = [&](const bpf::MapInfo& map) {
    return map.per_cpu && options.shows(map);
  };
  if (line.has("per-cpu") && std::none_of(maps.begin(), maps.end(), shows_cpus)) {
    notes_.emplace_back("--per-cpu changes nothing: none of the maps shown is per-CPU");
  }
  std::set<std::string> of_the_kit;
  for (const bpf::AggregateInfo& aggregate : object.aggregates()) of_the_kit.insert(aggregate.name);

  for (const bpf::MapInfo& map : maps) {
    if (!options.shows(map) || hooks.holds_counters(map.name)) continue;
    if (carries_records(map)) {
      std::optional<bpf::Type> type;
      if (of_the_kit.contains(map.name)) type = object.raw_aggregate(map.name).value_type();
      if (options.record_types.contains(map.name))
        type = object.type(options.record_types[map.name]);
      records_.emplace_back(object, map, type, options.perf_buffers[map.name]);
    } else if (map.has_entries) {
      maps_.emplace_back(object, map,
                         MapReader::Options{.per_cpu = line.has("per-cpu"),
                                            .delta = line.has("delta"),
                                            .gauge = options.gauges.contains(map.name)});
    } else if (of_the_kit.contains(map.name)) {
      aggregates_.add(object.raw_aggregate(map.name));
    } else if (map.kernel_type != "prog_array" || options.shown.contains(map.name)) {
      notes_.push_back(formatted("map {} is not shown: the entries of a {} map cannot be listed",
                                 quote(map.name), map.kernel_type));
    }
  }
}

std::vector<int> ObjectReaders::fds() const {
  std::vector<int> fds;
  fds.reserve(records_.size());
  for (const RecordReader& reader : records_) fds.push_back(reader.fd());
  return fds;
}

std::vector<Table> ObjectReaders::outline() const {
  std::vector<Table> tables = aggregates_.empty_tables();
  for (const MapReader& reader : maps_) tables.push_back(reader.empty_table());
  for (const RecordReader& reader : records_) tables.push_back(reader.empty_table());
  return tables;
}

std::vector<Table> ObjectReaders::read_records() {
  std::vector<Table> tables;
  tables.reserve(records_.size());
  for (RecordReader& reader : records_) tables.push_back(reader.read());
  return tables;
}

std::vector<Table> ObjectReaders::read_maps(bpf::ObjectMeasurement& handlers) {
  // The plain maps come first, so that a failure to read one loses nothing that was drained.
  std::vector<std::vector<Row>> contents;
  contents.reserve(maps_.size());
  for (const MapReader& reader : maps_) contents.push_back(reader.content());
  std::vector<Table> tables = aggregates_.report(handlers.drain());
  for (size_t i = 0; i < maps_.size(); ++i)
    tables.push_back(maps_[i].report(std::move(contents[i])));
  for (const RecordReader& reader : records_) tables.push_back(reader.empty_table());
  return tables;
}

void ObjectReaders::refresh() {
  for (RecordReader& reader : records_) reader.refresh();
}

Loss ObjectReaders::loss() const {
  Loss loss;
  for (const RecordReader& reader : records_) loss += reader.perf_buffer_loss();
  return loss;
}

std::vector<std::string> ObjectReaders::notes() const {
  std::vector<std::string> notes = notes_;
  for (const MapReader& map : maps_) merge_notes(notes, map.notes());
  for (const RecordReader& reader : records_) merge_notes(notes, reader.notes());
  return notes;
}

}  // namespace perfhook::cli
