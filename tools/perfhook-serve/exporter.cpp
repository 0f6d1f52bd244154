#include "exporter.hpp"

#include <malloc.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <csignal>

#include "frame/console.hpp"
#include "frame/descriptors.hpp"
#include "frame/help.hpp"

#include "frame/stop_signals.hpp"
#include "frame/waiting.hpp"
#include "http_server.hpp"
#include "profile_endpoint.hpp"
#include "served_collector.hpp"
#include "sys/fd.hpp"

namespace perfhook::serve {
namespace {

// What one config has started. A request keeps the one that it began with.
struct Deployment {
  std::vector<std::shared_ptr<ServedCollector>> collectors;
  std::optional<ProfileConfig> profile;
  bool last_reload_worked = true;
};

// Takes over the unchanged collectors of `old`, which stays whole if this throws.
Deployment deploy(const Config& config, const Deployment& old = {}) {
  if (config.profile) check_profile(*config.profile);
  Deployment fresh{.profile = config.profile};
  for (const CollectorConfig& wanted : config.collectors) {
    const auto same = std::find_if(
        old.collectors.begin(), old.collectors.end(),
        [&](auto& running) { return running->config() == wanted && running->is_viable(); });
    fresh.collectors.push_back(
        same != old.collectors.end() ? *same : std::make_shared<ServedCollector>(wanted));
  }
  return fresh;
}

// One config may go to hosts that differ, so it fails only where none of it can run.
void report_obstacles(const Deployment& deployment) {
  const auto& all = deployment.collectors;
  const bool any_viable =
      std::any_of(all.begin(), all.end(), [](auto& one) { return one->is_viable(); });
  for (const auto& collector : all) {
    if (!collector->obstacle()) continue;
    if (!any_viable && collector == all.back()) throw Error(*collector->obstacle());
    cli::print_error(*collector->obstacle());
  }
}

std::string metrics_page(const Deployment& deployment) {
  const auto asked = SeriesStore::Clock::now();
  Exposition page;
  std::vector<std::pair<std::string, CollectorStatus>> statuses;
  for (const auto& collector : deployment.collectors) {
    statuses.emplace_back(label("collector", collector->config().name),
                          collector->write(page, asked));
  }

  page.begin("perfhook_collector_up", "gauge", "Whether the collector is measuring.");
  for (const auto& [name, status] : statuses) page.add(name, status.up ? "1" : "0");
  page.begin("perfhook_collector_lost", "counter", "The loss ledger; unmeasured kinds are absent.");
  for (const auto& [name, status] : statuses) {
    for (const cli::LossEntry& entry : cli::loss_entries()) {
      const Loss::Entry count = status.loss.get(entry.kind);
      if (count) page.add(name + "," + label("kind", entry.name), std::to_string(*count));
    }
  }
  page.begin("perfhook_collector_series", "gauge", "Series in use, out of max_series.");
  for (const auto& [name, status] : statuses) page.add(name, std::to_string(status.series));
  page.begin("perfhook_collector_overflowed_rows", "counter", "Rows added to the overflow row.");
  for (const auto& [name, status] : statuses)
    page.add(name, std::to_string(status.overflowed_rows));
  page.begin("perfhook_config_reload_successful", "gauge", "Whether the last reload was applied.");
  page.add("", deployment.last_reload_worked ? "1" : "0");
  return page.take();
}

// Call before any thread starts, since each inherits the mask.
sys::Fd listen_for_hangups() {
  sigset_t hangup;
  sigemptyset(&hangup);
  sigaddset(&hangup, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &hangup, nullptr);
  sys::Fd fd{signalfd(-1, &hangup, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!fd) throw Error(ErrorKind::failed, "cannot listen for SIGHUP", "raise 'ulimit -n'", errno);
  return fd;
}

class Exporter {
 public:
  Exporter(std::string path, const Address& address)
      : path_(std::move(path)), deployment_(deploy(read_config(path_))) {
    report_obstacles(deployment_);
    server_.emplace(address, routes());
    cli::print_line("Attached " + summary() + "; listening on http://" +
                    server_->address().to_string());
  }
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;
  ~Exporter() { profiles_.shut_down(); }

  // Only this thread changes the deployment, so it reads it without the lock.
  void run() {
    using namespace std::chrono_literals;
    cli::Metronome upkeep{cli::Clock::now(), 500ms};
    while (stop_.received() == 0) {
      std::vector<int> fds;
      for (const auto& collector : deployment_.collectors) {
        for (const int fd : collector->fds()) fds.push_back(fd);
      }
      fds.insert(fds.end(), {stop_.fd(), hangups_.get()});
      cli::wait_for_any(fds, upkeep.next());

      const bool due = upkeep.has_ticked(cli::Clock::now());
      for (const auto& collector : deployment_.collectors) {
        collector->pump();
        if (due) collector->upkeep();
      }
      signalfd_siginfo hangup{};
      if (read(hangups_.get(), &hangup, sizeof hangup) > 0) {
        reload();
        malloc_trim(0);
      }
    }
  }

 private:
  Routes routes() {
    return {
        {"/",
         [](const Request&) {
           return Reply{.body =
                            cli::version_line() + "\n/metrics\n/debug/pprof/profile\n/healthz\n"};
         }},
        {"/healthz", [](const Request&) { return Reply{.body = "ok\n"}; }},
        {"/metrics",
         [this](const Request&) {
           return Reply{200, metrics_page(current()), "text/plain; version=0.0.4; charset=utf-8"};
         }},
        {"/debug/pprof/profile", [this](const Request& request) {
           const std::optional<ProfileConfig> config = current().profile;
           Reply reply = profiles_.answer(request, config);
           if (reply.status == 200) malloc_trim(0);
           return reply;
         }}};
  }

  Deployment current() {
    const std::lock_guard lock{mutex_};
    return deployment_;
  }

  [[nodiscard]] std::string summary() const {
    const auto& all = deployment_.collectors;
    const auto up = std::count_if(all.begin(), all.end(), [](auto& one) { return one->is_up(); });
    return std::to_string(up) + " of " + cli::counted(all.size(), "collector");
  }

  void reload() {
    Deployment next = deployment_;
    try {
      Deployment fresh = deploy(read_config(path_), deployment_);
      report_obstacles(fresh);
      next = std::move(fresh);
    } catch (const Error& error) {
      cli::print_error(error);
      next.last_reload_worked = false;
    }
    {
      const std::lock_guard lock{mutex_};
      std::swap(deployment_, next);
    }
    cli::print_line(deployment_.last_reload_worked ? "Reloaded " + summary()
                                                   : "Kept the old config running");
  }

  const std::string path_;
  const cli::StopSignals stop_;
  const sys::Fd hangups_ = listen_for_hangups();
  std::mutex mutex_;
  Deployment deployment_;
  ProfileEndpoint profiles_;
  // Last, so that its threads have ended before the rest is destroyed.
  std::optional<HttpServer> server_;
};

int check_config(const std::string& path) {
  const Deployment tried = deploy(read_config(path));
  for (const auto& collector : tried.collectors) {
    if (collector->obstacle())
      cli::print_note(std::string("not tried here: ") + collector->obstacle()->what());
  }
  cli::print_line(path + " is valid: " + cli::counted(tried.collectors.size(), "collector"));
  return 0;
}

}  // namespace

int run_exporter(const cli::CommandLine& line) {
  if (line.has("help")) {
    throw Error(ErrorKind::invalid_argument, "this program is a part of perfhook",
                "see 'perfhook serve --help'");
  }
  const Address address = Address::parse(line.text("listen").value_or("127.0.0.1:9743"));
  const std::string path = line.all("config").front();
  cli::raise_descriptor_limit();
  if (line.has("check")) return check_config(path);
  // Otherwise each thread's own heap would come to keep as much as a profile needs.
  mallopt(M_ARENA_MAX, 1);
  Exporter{path, address}.run();
  return 0;
}

}  // namespace perfhook::serve
