#include "base/notes.hpp"

#include <gtest/gtest.h>

namespace perfhook::test {
namespace {

using NoteList = std::vector<std::string>;

TEST(Notes, OneWhoseFiguresHaveMovedIsNotShownAgain) {
  detail::ShownNotes shown;
  EXPECT_EQ(shown.take_new({"3 of 40 (7.5%) are cut."}), NoteList{"3 of 40 (7.5%) are cut."});
  EXPECT_EQ(shown.take_new({"12 of 100 (12.0%) are cut.", "It is full."}), NoteList{"It is full."});
}

TEST(Notes, TwoThatDifferInANumberOrANameAreBothShown) {
  detail::ShownNotes shown;
  EXPECT_EQ(shown.take_new({"CPU 3 is off.", "arg0 is wide."}).size(), 2U);
  EXPECT_EQ(shown.take_new({"CPU 1 is off.", "CPU 3 is off.", "arg1 is wide."}),
            (NoteList{"CPU 1 is off.", "arg1 is wide."}));
}

TEST(Notes, AreGatheredInOrderWithoutRepeatsOrBlanks) {
  EXPECT_EQ(gather_notes(NoteList{"b", "a"}, std::optional<std::string>{}, std::string{},
                         NoteList{"a", "c"}),
            (NoteList{"b", "a", "c"}));
}

}  // namespace
}  // namespace perfhook::test
