#include "run/aggregate_reader.hpp"

#include "run/map_reader.hpp"

namespace perfhook::cli {
namespace {

Table empty_aggregate_table(const bpf::RawAggregate& aggregate) {
  Table table{.name = aggregate.info().name, .shows_name = true};
  table.specimen = {decode_zeroes(aggregate.key_type()), decode_zeroes(aggregate.value_type())};
  if (aggregate.info().kind == bpf::AggregateKind::histograms) {
    table.specimen->value = bpf::Histogram{}.to_value();
    table.measure = Measure::gauge;
    table.columns = {
        {"count", Measure::counter}, {"sum", Measure::counter}, {"buckets", Measure::histogram}};
  }
  return table;
}

}  // namespace

void AggregateReader::add(bpf::RawAggregate aggregate) {
  aggregates_.push_back(std::move(aggregate));
  totals_.emplace_back();
}

std::vector<Table> AggregateReader::empty_tables() const {
  std::vector<Table> tables;
  tables.reserve(aggregates_.size());
  for (const auto& aggregate : aggregates_) tables.push_back(empty_aggregate_table(aggregate));
  return tables;
}

std::vector<Table> AggregateReader::report(const std::vector<bpf::Tally>& tallies) {
  std::vector<Table> tables = empty_tables();
  for (size_t i = 0; i < tallies.size(); ++i) {
    Totals& totals = totals_[i];
    if (delta_) {
      tables[i].rows = tallies[i].rows();
    } else if (aggregates_[i].info().kind == bpf::AggregateKind::sums) {
      for (Row& row : tallies[i].rows()) totals.sums.push_back(std::move(row));
      totals.sums = bpf::merge_rows(std::move(totals.sums));
    } else {
      for (const auto& [key, gained] : tallies[i].histograms()) totals.histograms[key] += gained;
    }
  }
  for (size_t i = 0; i < tables.size() && !delta_; ++i) {
    tables[i].rows = totals_[i].sums;
    for (const auto& [key, total] : totals_[i].histograms)
      tables[i].rows.push_back({key, total.to_value()});
  }
  return tables;
}

}  // namespace perfhook::cli
