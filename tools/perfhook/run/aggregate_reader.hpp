#pragma once

#include <perfhook/bpf/raw_aggregate.hpp>

#include <map>
#include <vector>

#include "report/report.hpp"

namespace perfhook::cli {

/// The kit's sums and histograms as tables. They are always drained, so that each interval has all
/// of their room, and totals are kept here.
class AggregateReader {
 public:
  explicit AggregateReader(bool delta) : delta_(delta) {}

  void add(bpf::RawAggregate aggregate);
  [[nodiscard]] std::vector<Table> empty_tables() const;
  /// `handlers_run` is false for the last read, which then need not wait for them.
  std::vector<Table> read(bool handlers_run);

 private:
  struct Totals {
    std::vector<Row> sums;
    std::map<Value, bpf::Histogram> histograms;
  };

  bool delta_;
  std::vector<bpf::RawAggregate> aggregates_;
  std::vector<Totals> totals_;
};

}  // namespace perfhook::cli
