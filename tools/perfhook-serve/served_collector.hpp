#pragma once

#include <perfhook/error.hpp>
#include <perfhook/exit_watch.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "config.hpp"
#include "frame/collector.hpp"
#include "series_store.hpp"

namespace perfhook::serve {

struct CollectorStatus {
  bool up = false;
  Loss loss;
  size_t series = 0;
  uint64_t overflowed_rows = 0;
};

/// One collector of the config, and its totals. If it fails or its target ends it goes down, says
/// why on standard error, and keeps them. One on a cgroup comes back when that is made again, as at
/// a service's restart. Any thread may call it.
class ServedCollector {
 public:
  /// Throws if the fault is the config's. One that this machine cannot run, or whose target is
  /// absent, starts down.
  explicit ServedCollector(CollectorConfig config);

  [[nodiscard]] const CollectorConfig& config() const noexcept { return config_; }
  /// Why it started down.
  [[nodiscard]] const std::optional<Error>& obstacle() const noexcept { return obstacle_; }
  [[nodiscard]] bool is_up();
  /// Whether it is up, or will be once its cgroup exists.
  [[nodiscard]] bool is_viable();

  /// What to poll before the next pump().
  [[nodiscard]] std::vector<int> fds();
  void pump();
  /// Follows hotplug and the target's exit, and empties the maps if no scrape has for a while.
  void upkeep();
  /// Writes totals that hold everything up to `asked`. Scrapes that overlap share one read.
  CollectorStatus write(Exposition& page, SeriesStore::Clock::time_point asked);

 private:
  void attach();
  void attach_if_cgroup_is_back();
  void while_up(const std::function<void()>& step);
  void read();
  void remark(const std::string& text);

  const CollectorConfig config_;
  const cli::CommandLine line_;
  std::optional<Error> obstacle_;

  std::mutex mutex_;
  std::optional<ExitWatch> watch_;
  std::unique_ptr<cli::Collector> collector_;
  SeriesStore store_;
  Loss loss_;
  Loss loss_of_earlier_runs_;
  bool awaits_cgroup_ = false;
  SeriesStore::Clock::time_point last_read_ = SeriesStore::Clock::now();
  std::set<std::string> remarks_;
};

}  // namespace perfhook::serve
