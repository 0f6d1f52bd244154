#pragma once

#include <gtest/gtest.h>
#include <perfhook/error.hpp>

#include <functional>
#include <string_view>

namespace perfhook::test {

/// EXPECT_TRUE(contains(output, "Attached")) prints the whole text when it fails.
testing::AssertionResult contains(std::string_view text, std::string_view part);

/// Whether `call` throws an Error of that kind, with `message` in its text, and a hint that is not
/// empty and holds `hint`.
testing::AssertionResult fails_with(const std::function<void()>& call, ErrorKind kind,
                                    std::string_view message, std::string_view hint = {});

}  // namespace perfhook::test

/// EXPECT_ERROR(CpuSet::parse("x"), invalid_argument, "not a CPU number", "0-3,8");
#define EXPECT_ERROR(expression, kind, ...)                                        \
  EXPECT_TRUE(::perfhook::test::fails_with([&] { static_cast<void>(expression); }, \
                                           ::perfhook::ErrorKind::kind, __VA_ARGS__))
