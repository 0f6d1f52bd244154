#pragma once

#include <perfhook/bpf/object.hpp>

#include <string>
#include <vector>

#include "report/report.hpp"

namespace perfhook::cli {

/// For Table::specimen.
Value decode_zeroes(const bpf::Type& type);

/// One map as a table.
class MapReader {
 public:
  struct Options {
    bool per_cpu = false;
    bool delta = false;  ///< Increments since the previous report, not the whole content.
    bool gauge = false;  ///< The whole content, despite `delta`.
  };

  /// With `delta`, what the map holds now is never reported.
  MapReader(const bpf::Object& object, const bpf::MapInfo& info, Options options);

  [[nodiscard]] std::vector<Row> content() const;
  /// Makes the next table of what content() gave.
  Table report(std::vector<Row> content);
  [[nodiscard]] const Table& empty_table() const { return blank_; }
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  [[nodiscard]] bool subtracts() const { return options_.delta && !options_.gauge; }
  [[nodiscard]] std::vector<Row> changes_to(const std::vector<Row>& content) const;

  bpf::RawMap map_;
  Options options_;
  Table blank_;
  std::vector<Row> earlier_;
  bool is_first_report_ = true;
  bool was_full_ = false;
  bool loses_keys_ = false;
};

}  // namespace perfhook::cli
