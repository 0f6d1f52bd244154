#include "frame/session.hpp"

#include <perfhook/exit_watch.hpp>

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "frame/collector.hpp"
#include "frame/console.hpp"
#include "frame/launched_command.hpp"
#include "frame/output.hpp"
#include "frame/stop_signals.hpp"
#include "frame/waiting.hpp"
#include "sys/fd.hpp"

namespace perfhook::cli {
namespace {

using namespace std::chrono_literals;

// Losses are entered in the report that covers their time, not beside streamed records.
Loss unmeasured_loss() {
  Loss loss;
  for (const LossEntry& entry : loss_entries()) loss.add(entry.kind, std::nullopt);
  return loss;
}

// Upkeep and reports open files and maps. Holding these during the attach refuses a run that has no
// room for them at its start, rather than at its end.
std::array<sys::Fd, 8> spare_descriptors() {
  std::array<sys::Fd, 8> spares;
  for (sys::Fd& spare : spares) spare = sys::Fd{fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)};
  return spares;
}

class Session {
 public:
  explicit Session(const CommandLine& line) : line_(&line), output_(line) {
    // The command is forked first, so that it keeps the limits and signal dispositions we were
    // given.
    if (!line.launched().empty()) command_.emplace(line.launched());
    raise_descriptor_limit();
    const auto launched = command_ ? std::optional{command_->target()} : std::nullopt;
    const Target target = line.target(launched);
    watch_.emplace(launched.value_or(target));
    signals_.emplace();
    if (command_) signals_->take_along(command_->pid());

    const auto room_to_report = spare_descriptors();
    collector_ = line.command().collect(line, target);
    output_.expect(collector_->outline());
    start_ = last_read_ = Clock::now();
    output_.show_notes(collector_->notes());
    print_line("Attached " + collector_->subject() + " to " + target.to_string());
  }

  int run() {
    // After a signal during the attach the command never runs, which must not pass for its success.
    if (command_ && signals_->received() != 0) return 128 + signals_->received();
    if (command_) command_->start();
    try {
      measure();
    } catch (const std::exception& failure) {
      if (!output_.has_failed()) report_despite(failure);
      throw;
    }

    Report last = last_report();
    const bool cut_short = command_ && end_command(last);
    write(last);
    const int status = command_ ? command_->finish() : 0;
    return cut_short ? 0 : status;
  }

 private:
  void measure() {
    const auto duration = line_->duration("duration");
    const Clock::time_point end = duration ? start_ + *duration : Clock::time_point::max();
    Metronome reports{start_, line_->duration("interval")};
    Metronome upkeep{start_, 500ms};
    while (signals_->received() == 0 && !collector_->is_done() && !watch_->ended()) {
      std::vector<int> fds = collector_->fds();
      Clock::time_point deadline = std::min({end, reports.next(), upkeep.next()});
      // A ring below its wake-up mark holds records without polling readable.
      if (!fds.empty()) deadline = std::min(deadline, Clock::now() + 100ms);
      fds.insert(fds.end(), {signals_->fd(), watch_->fd()});
      wait_for_any(fds, deadline);
      if (Clock::now() >= end) return;

      write_records(Clock::now());
      if (const auto now = Clock::now(); reports.has_ticked(now)) write(read_report(now));
      if (upkeep.has_ticked(Clock::now())) {
        collector_->refresh();
        output_.show_notes(collector_->notes());
        if (isatty(STDERR_FILENO) != 0) show_progress(collector_->progress());
      }
    }
  }

  Report last_report() {
    collector_->stop();
    const Clock::time_point end = Clock::now();
    write_records(end);
    return read_report(end);
  }

  void report_despite(const std::exception& failure) {
    try {
      Report last = last_report();
      last.notes.push_back(std::string("a failure ended the run early, so some may be missing: ") +
                           failure.what());
      write(last);
    } catch (const std::exception& second) {
      print_note(std::string("there is no last report: ") + second.what());
    }
  }

  void write_records(Clock::time_point now) {
    std::vector<Table> tables = collector_->pump();
    is_series_ = is_series_ || !tables.empty();
    if (std::all_of(tables.begin(), tables.end(),
                    [](const Table& table) { return table.rows.empty(); })) {
      return;
    }
    output_.write({.tables = std::move(tables), .loss = unmeasured_loss(), .time = now - start_});
  }

  Report read_report(Clock::time_point now) {
    Report report{.tables = collector_->read()};
    const Loss total = collector_->loss();
    report.loss = total - loss_reported_;
    report.notes = collector_->notes();
    report.elapsed = now - last_read_;
    report.is_periodic = line_->has("interval");
    if (is_series_ || report.is_periodic) report.time = now - start_;
    if (!collector_->reads_totals()) {
      loss_reported_ = total;
      last_read_ = now;
    }
    return report;
  }

  void write(const Report& report) {
    const std::string_view format = output_.format();
    const bool is_standard = format == "json" || format == "csv";
    output_.write(report,
                  is_standard ? std::nullopt : collector_->render(report, format, output_.style()));
  }

  // True if perfhook ended it of its own accord, which is no failure of the command's.
  bool end_command(Report& report) {
    if (const int signal = signals_->received(); signal != 0) {
      command_->ask_to_end(signals_->came_from_terminal() ? 0 : signal);
      return false;
    }
    if (watch_->ended() || !command_->ask_to_end(SIGTERM)) return false;
    report.notes.emplace_back("the run ended before the command did, so it was sent SIGTERM");
    return true;
  }

  const CommandLine* line_;
  Output output_;
  std::optional<StopSignals> signals_;
  std::optional<LaunchedCommand> command_;
  std::optional<ExitWatch> watch_;
  std::unique_ptr<Collector> collector_;
  Clock::time_point start_;
  Clock::time_point last_read_;
  Loss loss_reported_;
  bool is_series_ = false;
};

}  // namespace

int run_session(const CommandLine& line) { return Session{line}.run(); }

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace perfhook::cli
