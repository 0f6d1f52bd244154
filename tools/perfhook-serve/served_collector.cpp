#include "served_collector.hpp"

#include "base/text.hpp"
#include "frame/console.hpp"

namespace perfhook::serve {
namespace {

constexpr std::chrono::seconds longest_between_reads{10};

Error about_collector(const std::string& name, const Error& error) {
  return {error.kind(), "collector " + quote(name) + ": " + error.what(), error.hint()};
}

}  // namespace

ServedCollector::ServedCollector(CollectorConfig config)
    : config_(std::move(config)),
      line_(parse_served_line(config_.args)),
      store_("perfhook_" + config_.name, "perfhook " + cli::join(config_.args, " "),
             config_.max_series) {
  try {
    attach();
  } catch (const Error& error) {
    if (is_config_mistake(error, watch_.has_value())) throw about_collector(config_.name, error);
    obstacle_ = about_collector(config_.name, error);
    awaits_cgroup_ = error.kind() == ErrorKind::not_found && line_.has("cgroup");
    for (const cli::LossEntry& entry : cli::loss_entries()) loss_.add(entry.kind, std::nullopt);
  }
}

// Leaves no watch if the target is absent.
void ServedCollector::attach() {
  const Target target = line_.target();
  watch_.emplace(target);
  collector_ = line_.command().collect(line_, target);
  for (const std::string& note : collector_->notes()) remark(note);
}

void ServedCollector::attach_if_cgroup_is_back() {
  const std::lock_guard lock{mutex_};
  if (!awaits_cgroup_) return;
  try {
    attach();
    remark("its cgroup has been made; what ran there in the first half second may be missed");
  } catch (const Error& error) {
    if (!watch_) return;
    cli::print_error(about_collector(config_.name, error));
  }
  awaits_cgroup_ = false;
}

void ServedCollector::remark(const std::string& text) {
  constexpr size_t most_remarks = 100;
  if (remarks_.size() < most_remarks && remarks_.insert(text).second) {
    cli::print_note("collector " + quote(config_.name) + ": " + text);
  }
}

void ServedCollector::while_up(const std::function<void()>& step) {
  const std::lock_guard lock{mutex_};
  if (!collector_) return;
  try {
    step();
  } catch (const Error& error) {
    cli::print_error(about_collector(config_.name, error));
    collector_.reset();
  }
}

void ServedCollector::read() {
  last_read_ = SeriesStore::Clock::now();
  for (const cli::Table& table : collector_->pump()) store_.add(table);
  for (const cli::Table& table : collector_->read()) store_.add(table);
  loss_ = collector_->loss() += loss_of_earlier_runs_;
  for (const std::string& note : collector_->notes()) remark(note);
  if (store_.falls() > 0)
    remark("a value fell, which a counter cannot show; name its map in --gauge");
  if (store_.overflowed_rows() > 0) remark("it has reached max_series; new keys share one row");
}

bool ServedCollector::is_up() {
  const std::lock_guard lock{mutex_};
  return collector_ != nullptr;
}

bool ServedCollector::is_viable() {
  const std::lock_guard lock{mutex_};
  return collector_ != nullptr || awaits_cgroup_;
}

std::vector<int> ServedCollector::fds() {
  std::vector<int> fds;
  while_up([&] { fds = collector_->fds(); });
  return fds;
}

void ServedCollector::pump() {
  while_up([&] {
    for (const cli::Table& table : collector_->pump()) store_.add(table);
  });
}

void ServedCollector::upkeep() {
  attach_if_cgroup_is_back();
  while_up([&] {
    collector_->refresh();
    if (watch_->ended()) {
      collector_->stop();
      read();
      collector_.reset();
      loss_of_earlier_runs_ = loss_;
      awaits_cgroup_ = line_.has("cgroup");
      remark("its target has ended");
    } else if (SeriesStore::Clock::now() - last_read_ > longest_between_reads) {
      read();
    }
  });
}

CollectorStatus ServedCollector::write(Exposition& page, SeriesStore::Clock::time_point asked) {
  while_up([&] {
    if (last_read_ < asked) read();
  });
  const std::lock_guard lock{mutex_};
  store_.write(page);
  return {collector_ != nullptr, loss_, store_.series(), store_.overflowed_rows()};
}

}  // namespace perfhook::serve
