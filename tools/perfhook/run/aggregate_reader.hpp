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
  [[nodiscard]] const std::vector<bpf::RawAggregate>& all() const { return aggregates_; }
  /// Takes a drain of all(), or nothing once the last has been given.
  std::vector<Table> report(const std::vector<bpf::Tally>& tallies);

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
