#include <perfhook/bpf.hpp>

#include "bpf/exits_program.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {
namespace {

using bpf::Hook;

// The part of a hint that is in quotes.
std::string quoted_in_hint(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string& hint = error.hint();
    return hint.substr(hint.find('\'') + 1, hint.rfind('\'') - hint.find('\'') - 1);
  }
  return "no error";
}

TEST(PlaceLive, AnInstructionThatTheKernelRefusesIsRefusedBeforeTheProgramStarts) {
  Command command{{asset("exits"), "atomic", "30", "empty", "5"}};
  const ProbeCounts counts{"on_entry"};
  const auto attach = [&](const std::string& place) {
    return counts.attach(exits_hook(place), command.target());
  };
  EXPECT_ERROR(attach("exit_atomic"), not_supported, "cannot probe the instruction", "next one");
  const auto hinted = attach(quoted_in_hint([&] { static_cast<void>(attach("exit_atomic")); }));
  const auto pattern = attach("exit_[ae]*");
  EXPECT_TRUE(contains(notes_of(pattern), "cannot probe, and are left out: 'exit_atomic'"));
  command.start();
  EXPECT_EQ(command.wait(), 0);
  EXPECT_EQ(counts.hits(), 30 + 5);
}

TEST(PlaceLive, APlaceInsideAnInstructionIsRefusedHoweverItIsWritten) {
  const ProbeCounts counts{"on_entry"};
  const auto inner = symbols::ElfFile::open(asset("exits_fixed")).resolve("exit_inner").front();
  const auto attach = [&](const std::string& place) {
    return counts.attach(exits_hook(place, asset("exits_fixed")), Target{});
  };
  const auto hex_after = [](auto start) {
    return perfhook::detail::hex(static_cast<uint64_t>(start) + 1);
  };
  EXPECT_ERROR(attach("exit_inner+1"), invalid_argument, "inside an instruction", "'exit_inner'");
  EXPECT_ERROR(attach(hex_after(inner.address())), invalid_argument, "inside an instruction");
  EXPECT_ERROR(attach('+' + hex_after(inner.offset())), invalid_argument, "inside an instruction");
#if defined(__aarch64__)
  EXPECT_ERROR(attach("exit_atomic+4"), invalid_argument, "inside an atomic update");
#endif
}

TEST(Place, OtherFunctionsAtTheSameAddressAreNamed) {
  REQUIRE_FEATURE("tools");
  const ScratchFolder folder;
  const auto empty = symbols::ElfFile::open(asset("exits")).resolve("exit_empty").front();
  const Outcome sections = run({"objdump", "-h", "-j", ".text", asset("exits")});
  uint64_t text = 0;
  ASSERT_EQ(sscanf(&sections.out.at(sections.out.find(".text")), ".text %*x %lx", &text), 1);
  const std::string symbol =
      formatted("folded=.text:{},global,function", static_cast<uint64_t>(empty.address()) - text);
  ASSERT_EQ(run({"objcopy", "--add-symbol", symbol, asset("exits"), folder / "app"}).status, 0);
  const ProbeCounts counts{"on_entry"};
  EXPECT_TRUE(contains(notes_of(counts.attach(exits_hook("exit_empty", folder / "app"), Target{})),
                       "whose calls are included: 'folded'"));
  EXPECT_EQ(notes_of(counts.attach(exits_hook("exit_empty"), Target{})), "");
}

TEST(UsdtLive, ASemaphoreThatSharesItsPageIsRaisedInALaunchedProgram) {
  Command command{{asset("small_guarded")}};
  const ProbeCounts counts{"on_usdt", "probe_usdt"};
  const auto attached =
      counts.attach("usdt:" + asset("small_guarded") + ":small:step", command.target());
  command.start();
  EXPECT_EQ(command.wait(), 0);
  // Under lockdown, which no guest has, a BPF program may not write to a process.
  if (has_feature("guest") || counts.hits() != 0) {
    EXPECT_EQ(counts.hits(), 100);
    EXPECT_EQ(notes_of(attached).find("semaphore"), std::string::npos);
  } else {
    EXPECT_TRUE(contains(notes_of(attached), "cannot be raised"));
    EXPECT_EQ(attached.hook_loss().handler_skipped(), std::nullopt);
  }
}

#if defined(__x86_64__)
TEST(Place, CallsOf32BitCodeAreTimedAndTheirArgumentsRefused) {
  Command command{{asset("narrow_calls")}};
  const Hook hook = Hook::parse("uprobe:" + asset("narrow_calls") + ":narrow_function");
  EXPECT_ERROR(bpf::HitCount(hook, {.target = command.target(), .by = {"arg0"}}), not_found,
               "no key 'arg0'", "32-bit code");
  bpf::Latency latency{hook, {.target = command.target(), .by = {"retval"}}};
  const ProbeCounts returns{"on_return_to_caller"};
  const auto attached = hook.on_return().attach(returns.object, "", command.target());
  command.start();
  EXPECT_EQ(command.wait(), 0);
  const std::vector<bpf::Calls> calls = latency.drain();
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_EQ(calls.front().key().at("retval"), -1);
  EXPECT_EQ(calls.front().times().count(), 50U);
  EXPECT_EQ(returns.hits(), 100);
}
#endif

}  // namespace
}  // namespace perfhook::test
