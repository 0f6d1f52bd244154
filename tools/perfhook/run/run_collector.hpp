#pragma once

#include <perfhook/bpf/object.hpp>

#include "frame/measurement_collector.hpp"
#include "run/hook_plan.hpp"
#include "run/object_readers.hpp"

namespace perfhook::cli {

/// A user's BPF object, loaded and attached.
class RunCollector final : public MeasurementCollector {
 public:
  RunCollector(const CommandLine& line, const Target& target);

  [[nodiscard]] std::string subject() const override;
  [[nodiscard]] std::vector<int> fds() const override { return readers_.fds(); }
  std::vector<Table> pump() override { return readers_.read_records(); }
  void refresh() override;
  [[nodiscard]] std::vector<Table> outline() const override { return readers_.outline(); }
  std::vector<Table> read() override { return readers_.read_maps(handlers_); }
  [[nodiscard]] bool reads_totals() const override { return !is_delta_; }
  Loss loss() override;
  std::vector<std::string> notes() override;

 private:
  bpf::ObjectSpec spec_;
  HookPlan hooks_;
  bpf::Object object_;
  std::vector<std::string> maps_;
  ObjectReaders readers_;  // Before the attachments, so that no record finds its ring missing.
  bpf::ObjectMeasurement handlers_;
  bool is_delta_;
};

}  // namespace perfhook::cli
