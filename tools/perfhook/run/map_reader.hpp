#pragma once

#include <perfhook/bpf/object.hpp>

#include <optional>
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
    bool delta = false;  ///< Increments since the previous read, not the whole content.
    bool gauge = false;  ///< The whole content, despite `delta`.
  };

  MapReader(const bpf::Object& object, const bpf::MapInfo& info, Options options);

  Table read();
  [[nodiscard]] const Table& empty_table() const { return blank_; }
  /// Set once the map has been seen full.
  [[nodiscard]] std::optional<std::string> note() const;

 private:
  [[nodiscard]] std::vector<Row> content() const;

  bpf::RawMap map_;
  Options options_;
  Table blank_;
  std::vector<Row> earlier_;
  bool was_full_ = false;
};

}  // namespace perfhook::cli
