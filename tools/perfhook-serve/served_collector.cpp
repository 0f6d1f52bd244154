#include "served_collector.hpp"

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
    const Target target = line_.target();
    watch_.emplace(target);
    collector_ = line_.command().collect(line_, target);
    for (const std::string& note : collector_->notes()) remark(note);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::invalid_argument || error.kind() == ErrorKind::not_found) {
      throw about_collector(config_.name, error);
    }
    obstacle_ = about_collector(config_.name, error);
    for (const cli::LossEntry& entry : cli::loss_entries()) loss_.add(entry.kind, std::nullopt);
  }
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
  loss_ = collector_->loss();
  for (const std::string& note : collector_->notes()) remark(note);
  if (store_.falls() > 0)
    remark("a value fell, which a counter cannot show; name its map in --gauge");
  if (store_.overflowed_rows() > 0) remark("it has reached max_series; new keys share one row");
}

bool ServedCollector::is_up() {
  const std::lock_guard lock{mutex_};
  return collector_ != nullptr;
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
  while_up([&] {
    collector_->refresh();
    if (watch_->ended()) {
      collector_->stop();
      read();
      collector_.reset();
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
