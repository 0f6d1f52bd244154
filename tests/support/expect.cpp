#include "support/expect.hpp"

namespace perfhook::test {

testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) {
    return testing::AssertionSuccess() << "found \"" << part << "\" in:\n" << text;
  }
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

testing::AssertionResult fails_with(const std::function<void()>& call, ErrorKind kind,
                                    std::string_view message, std::string_view hint) {
  try {
    call();
  } catch (const Error& error) {
    if (error.kind() == kind && contains(error.what(), message) && !error.hint().empty() &&
        contains(error.hint(), hint)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "got kind " << static_cast<int>(error.kind()) << ": "
                                       << error.what() << "\nhint: " << error.hint();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace perfhook::test
