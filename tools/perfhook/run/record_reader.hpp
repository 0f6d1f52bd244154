#pragma once

#include <perfhook/bpf/stream.hpp>

#include <string>
#include <vector>

#include "report/report.hpp"

namespace perfhook::cli {

/// A ring buffer or perf buffer as a table of records.
class RecordReader {
 public:
  /// Without a type, records are hex.
  RecordReader(const bpf::Object& object, const bpf::MapInfo& map, std::optional<bpf::Type> type,
               const bpf::PerfBufferOptions& options);

  /// The records that have come since the last call, numbered from the first of the run.
  Table read();
  [[nodiscard]] Table empty_table() const;
  [[nodiscard]] int fd() const { return stream_.fd(); }
  void refresh() { stream_.refresh(); }
  /// Nothing for a ring buffer, whose losses are the object's.
  [[nodiscard]] Loss perf_buffer_loss() const { return is_perf_buffer_ ? stream_.loss() : Loss{}; }
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  Value decode(std::span<const std::byte> record);

  std::string map_;
  std::optional<bpf::Type> type_;
  bpf::RawStream stream_;
  bool is_perf_buffer_;
  uint64_t count_ = 0;
  bool saw_shorter_ = false;
  bool saw_longer_ = false;
};

}  // namespace perfhook::cli
