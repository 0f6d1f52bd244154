#pragma once

#include <optional>
#include <string>

#include "base/notes.hpp"
#include "frame/command_line.hpp"
#include "frame/output_file.hpp"
#include "report/report.hpp"
#include "report/writers.hpp"

namespace perfhook::cli {

/// Where and how a command line wants its reports.
///
///     Output output{line};    // first, so that a bad path fails before the work
///     output.write({.tables = {table}});
class Output {
 public:
  explicit Output(const CommandLine& line);

  [[nodiscard]] std::string_view format() const { return format_.name; }
  [[nodiscard]] const Style& style() const { return style_; }

  /// See Collector::outline().
  void expect(std::vector<Table> tables) { csv_.expect(std::move(tables)); }
  /// Writes the report, or `rendered` in place of its tables. New notes go to standard error, and
  /// so do losses unless they are already on standard output as text.
  void write(const Report& report, const std::optional<std::string>& rendered = {});
  /// Whether a write has failed, perhaps halfway through a report.
  [[nodiscard]] bool has_failed() const { return file_.has_failed(); }
  /// Throws if a stalled reader has not been given all that was written.
  void require_delivery() const { file_.require_delivery(); }
  /// Prints those that have not been printed yet.
  void show_notes(const std::vector<std::string>& notes);

 private:
  const CommandSpec* command_;
  Format format_;
  OutputFile file_;
  Style style_;
  TextWriter text_;
  CsvWriter csv_;
  detail::ShownNotes notes_shown_;
};

}  // namespace perfhook::cli
