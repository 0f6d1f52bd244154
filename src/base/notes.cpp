#include "base/notes.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace perfhook::detail {
namespace {

// The digit of "arg0" belongs to a name, and stays.
std::string identity_of_note(const std::string& note) {
  std::string identity;
  for (const char c : note) {
    const bool is_in_name =
        !identity.empty() && std::isalnum(static_cast<unsigned char>(identity.back())) != 0;
    if (is_in_name || c < '0' || c > '9') identity += c;
  }
  return identity;
}

}  // namespace

void merge_notes(std::vector<std::string>& notes, const std::string& note) {
  if (!note.empty() && std::count(notes.begin(), notes.end(), note) == 0) notes.push_back(note);
}

void merge_notes(std::vector<std::string>& notes, const std::optional<std::string>& note) {
  if (note) merge_notes(notes, *note);
}

void merge_notes(std::vector<std::string>& notes, const std::vector<std::string>& more) {
  for (const std::string& note : more) merge_notes(notes, note);
}

std::vector<std::string> ShownNotes::take_new(const std::vector<std::string>& notes) {
  std::map<std::string, size_t> present;
  for (const std::string& note : gather_notes(notes)) ++present[identity_of_note(note)];
  std::vector<std::string> fresh;
  for (const std::string& note : notes) {
    const std::string identity = identity_of_note(note);
    std::set<std::string>& shown = by_identity_[identity];
    if (shown.size() < present[identity] && shown.insert(note).second) fresh.push_back(note);
  }
  return fresh;
}

std::string note_on_missing_counter(const std::string& map) {
  return formatted(
      "Counter {} has no event from any attachment, so handlers that read it get nothing. Give it "
      "one with PerfEvent::member().",
      quote(map));
}

}  // namespace perfhook::detail
