#include "profile_endpoint.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "frame/collector.hpp"
#include "frame/waiting.hpp"

namespace perfhook::serve {

Reply ProfileEndpoint::answer(const Query& query, const std::optional<ProfileConfig>& config) {
  if (!config) return {404, "Profiles are turned off in the config.\n"};
  if (query.size() > 1 || query.size() != query.count("seconds")) {
    return {400, "The only parameter is seconds=N.\n"};
  }
  uint64_t seconds = std::min<uint64_t>(30, config->max_seconds);
  try {
    if (!query.empty()) {
      seconds = cli::parse_count(query.begin()->second, "seconds", {1, config->max_seconds});
    }
  } catch (const Error& error) {
    return {400, printable(error.what()) + "\n"};
  }

  const bool has_room = ++running_ <= config->max_concurrent;
  const std::shared_ptr<void> leave{nullptr, [this](void*) { --running_; }};
  if (!has_room) return {429, "Other profiles are running; try again when they have ended.\n"};
  return take_profile(*config, std::chrono::seconds{seconds});
}

Reply ProfileEndpoint::take_profile(const ProfileConfig& config, std::chrono::seconds length) {
  using namespace std::chrono_literals;
  const cli::CommandLine line = parse_served_line(config.args);
  const auto collector = line.command().collect(line, line.target());
  const auto start = cli::Clock::now();
  cli::Metronome upkeep{start, 500ms};
  while (cli::Clock::now() < start + length) {
    if (shutting_down_) return {503, "The exporter is shutting down.\n"};
    cli::wait_for_any(collector->fds(), std::min(start + length, cli::Clock::now() + 100ms));
    collector->pump();
    if (upkeep.has_ticked(cli::Clock::now())) collector->refresh();
  }
  collector->stop();
  const auto elapsed = cli::Clock::now() - start;
  collector->pump();
  const cli::Report report{collector->read(), collector->loss(), collector->notes(), elapsed};
  return {200, collector->render(report, "pprof", {}).value(), "application/octet-stream"};
}

}  // namespace perfhook::serve
