#pragma once

#include <perfhook/bpf/measurement.hpp>

#include <string>
#include <vector>

#include "frame/command_line.hpp"
#include "run/aggregate_reader.hpp"
#include "run/hook_plan.hpp"
#include "run/map_reader.hpp"
#include "run/record_reader.hpp"

namespace perfhook::cli {

/// Applies --map-size to all but the perf buffers, whose rings are the reader's.
void resize_maps(const CommandLine& line, bpf::ObjectSpec& object);

/// A reader for each map that the command line shows.
class ObjectReaders {
 public:
  ObjectReaders(const CommandLine& line, const bpf::Object& object, const HookPlan& hooks);

  /// The sums and histograms that read_maps() expects its measurement to drain.
  [[nodiscard]] const std::vector<bpf::RawAggregate>& aggregates() const {
    return aggregates_.all();
  }
  [[nodiscard]] std::vector<int> fds() const;
  [[nodiscard]] std::vector<Table> outline() const;
  std::vector<Table> read_records();
  /// Every table, those of records without rows.
  std::vector<Table> read_maps(bpf::ObjectMeasurement& handlers);
  void refresh();
  /// What Object::loss() does not know.
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  std::vector<MapReader> maps_;
  AggregateReader aggregates_;
  std::vector<RecordReader> records_;
  std::vector<std::string> notes_;
};

}  // namespace perfhook::cli
