#include "frame/output.hpp"

#include <perfhook/error.hpp>

#include "base/notes.hpp"
#include "base/text.hpp"
#include "frame/console.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

std::vector<std::string> describe_losses(const Loss& loss, const CommandSpec& command) {
  std::vector<std::string> lines;
  for (const LossEntry& entry : loss_entries()) {
    const uint64_t count = loss.get(entry.kind).value_or(0);
    if (count == 0) continue;
    std::string_view cure = entry.cure;
    for (const Cure& better : command.cures) {
      if (better.kind == entry.kind) cure = better.advice;
    }
    lines.push_back("lost: " + std::string(loss.is_exact(entry.kind) ? "" : "at least ") +
                    counted(count, entry.unit) + " " + std::string(entry.meaning) + " (" +
                    std::string(entry.name()) + "); " + std::string(cure));
  }
  return lines;
}

}  // namespace

Output::Output(const CommandLine& line)
    : command_(&line.command()),
      format_(line.format()),
      file_(line.text("output")),
      style_(Style::for_descriptor(file_.fd())) {
  if (format_.is_binary && isatty(file_.fd()) != 0) {
    throw Error(ErrorKind::invalid_argument,
                formatted("the {} format is binary, and this is a terminal", format_.name),
                "name a file with --output");
  }
  if (const auto note = line.format_choice().note) print_note(*note);
}

void Output::show_notes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes_shown_.take_new(notes)) print_note(note);
}

void Output::write(const Report& report, const std::optional<std::string>& rendered) {
  show_progress({});
  show_notes(report.notes);
  const std::vector<std::string> losses = describe_losses(report.loss, *command_);
  const bool is_text = format() == "text";
  if (is_text) {
    std::string text =
        rendered ? text_.write(report, *rendered, style_) : text_.write(report, style_);
    for (const std::string& line : losses) text += style_.yellow(line) + "\n";
    file_.write(text);
  } else if (format() == "json") {
    file_.write(to_json(command_->name, report));
  } else if (format() == "csv") {
    file_.write(csv_.write(report));
  } else {
    file_.write(rendered.value());
  }
  if (is_text && file_.is_standard_output()) return;
  for (const std::string& line : losses) print_line(line);
}

}  // namespace perfhook::cli
