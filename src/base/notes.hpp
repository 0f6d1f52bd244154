#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

// A note is a sentence for the user on how far to trust a result.
namespace perfhook::detail {

/// Each adds to `notes` what is not empty and not there yet.
void merge_notes(std::vector<std::string>& notes, const std::string& note);
void merge_notes(std::vector<std::string>& notes, const std::optional<std::string>& note);
void merge_notes(std::vector<std::string>& notes, const std::vector<std::string>& more);

/// Makes one list of notes, optional notes and lists of notes, without repeats.
///
///     return gather_notes(events_.notes(), rings_.notes(), describe_skid(event));
template <class... Sources>
std::vector<std::string> gather_notes(const Sources&... sources) {
  std::vector<std::string> notes;
  (merge_notes(notes, sources), ...);
  return notes;
}

/// Remembers which notes a user has seen, for a program that asks for them again and again.
///
/// A note's identity is its sentence without the numbers, so a note whose figures have moved is not
/// new. Notes that stand in one list are different notes, even if only a number tells them apart.
class ShownNotes {
 public:
  /// Gives those of the current notes that have not been shown, and counts them as shown.
  std::vector<std::string> take_new(const std::vector<std::string>& notes);

 private:
  std::map<std::string, std::set<std::string>> by_identity_;
};

/// The note on an array of counters that a handler reads and no attachment fills. The tool
/// recognises it by this call, to name its own option instead.
std::string note_on_missing_counter(const std::string& map);

}  // namespace perfhook::detail

// Each component has a `detail` of its own, from which these would take their full names.
namespace perfhook {
using detail::gather_notes;
using detail::merge_notes;
}  // namespace perfhook
