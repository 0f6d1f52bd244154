#pragma once

#include <perfhook/bpf/measurement.hpp>

#include "frame/collector.hpp"

namespace perfhook::cli {

/// The Collector of a library's Measurement. A command adds subject() and read(), and its
/// constructor calls follow() on the member that measures.
class MeasurementCollector : public Collector {
 public:
  [[nodiscard]] std::vector<int> fds() const override {
    return measurement_->fd() < 0 ? std::vector<int>{} : std::vector{measurement_->fd()};
  }
  std::vector<Table> pump() override {
    measurement_->poll();
    return {};
  }
  void refresh() override { measurement_->refresh(); }
  void stop() override { measurement_->stop(); }
  Loss loss() override { return measurement_->loss(); }
  std::vector<std::string> notes() override { return measurement_->notes(); }

 protected:
  void follow(bpf::Measurement& measurement) {
    measurement_ = &measurement;
    // That guards probed files from the start.
    measurement.refresh();
  }

 private:
  bpf::Measurement* measurement_ = nullptr;
};

}  // namespace perfhook::cli
