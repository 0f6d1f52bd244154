#include <sys/mman.h>
#include <perfhook/error.hpp>

#include <cstdio>
#include <cstring>

#include "base/text.hpp"
#include "stress/attach_paths.hpp"
#include "stress/saboteur.hpp"
#include "support/child.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/holdings.hpp"
#include "support/long_form.hpp"
#include "symbols/code/instruction.hpp"

namespace perfhook::test {
namespace {

struct Trial {
  Sabotage sabotage;
  bool was_refused = false;
};

std::string failed_call(const Sabotage& sabotage) {
  return formatted("system call {}({}, ...)", sabotage.failed_call, sabotage.first_argument);
}

// A wrong cause, such as "there is no process 5", would send the user the wrong way.
void expect_clear(const Error& error, int errnum, const Sabotage& sabotage) {
  const std::string said =
      formatted("{}: {}\n{}", failed_call(sabotage), error.what(), error.hint());
  // Where libbpf drops the errno, the hint must name the cause among the likely ones.
  const char* cause = errnum == ENOMEM ? "short of memory" : "security policy";
  EXPECT_TRUE(error.code().value() == errnum || contains(error.hint(), cause)) << said;
  EXPECT_NE(error.hint(), "") << said;
}

void attach_with_a_failure(const AttachPath& path, Stage& stage, int ordinal, int errnum,
                           Trial& trial) {
  const Attach attach = path.prepare(stage);
  // The decoder stays once it is loaded.
  static_cast<void>(symbols::detail::has_x86_decoder());
  std::set<std::string> held = holdings();
  // It is in use until the process ends.
  static std::optional<Saboteur> saboteur;
  saboteur.emplace(ordinal, errnum, trial.sabotage);
  try {
    const RoundCount count = attach();
    saboteur->stand_down();
    stage.play();
    EXPECT_EQ(count(), path.rounds) << "it went on after " << failed_call(trial.sabotage);
  } catch (const Error& error) {
    saboteur->stand_down();
    trial.was_refused = true;
    expect_clear(error, errnum, trial.sabotage);
  }
  for (const std::string& thing : holdings()) {
    EXPECT_TRUE(held.contains(thing) || thing.ends_with("seccomp notify"))
        << thing << " is left after " << failed_call(trial.sabotage);
  }
  EXPECT_FALSE(stage.play()) << "a probe is left after " << failed_call(trial.sabotage);
}

// Each is a process of its own, since libbpf remembers for good what it once failed to do.
Trial run_trial(const AttachPath& path, Stage& stage, int ordinal, int errnum) {
  SCOPED_TRACE(formatted("call {} fails with {}", ordinal, strerrorname_np(errnum)));
  void* shared =
      mmap(nullptr, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto* trial = new (shared) Trial;
  in_child([&] { attach_with_a_failure(path, stage, ordinal, errnum, *trial); });
  const Trial result = *trial;
  munmap(shared, sizeof(Trial));
  return result;
}

void fail_calls_in_turn(const AttachPath& path, Stage& stage, int errnum) {
  const Trial unharmed = run_trial(path, stage, 0, errnum);
  ASSERT_FALSE(unharmed.was_refused);
  const int calls = unharmed.sabotage.calls;
  const int step = runs_in_full() ? 1 : 1 + calls / (path.is_slow ? 3 : 20);
  int trials = 0;
  int refusals = 0;
  std::vector<BpfObjectId> objects;
  // The last calls have the most to undo.
  for (int ordinal = calls; ordinal > 0; ordinal -= step, ++trials) {
    const auto [sabotage, was_refused] = run_trial(path, stage, ordinal, errnum);
    EXPECT_GE(sabotage.failed_call, 0) << "call " << ordinal << " was never made";
    refusals += was_refused ? 1 : 0;
    objects.insert(objects.end(), sabotage.objects.begin(),
                   sabotage.objects.begin() + static_cast<ptrdiff_t>(sabotage.object_count));
  }
  EXPECT_TRUE(come_to_be_freed(objects));
  std::printf("%s in %d of %d calls: %d errors, and the rest attached; %zu BPF objects freed\n",
              strerrorname_np(errnum), trials, calls, refusals, objects.size());
}

using FailedCall = testing::TestWithParam<AttachPath>;

TEST_P(FailedCall, GivesAClearErrorOrAWorkingAttachmentAndLeavesNothing) {
  const AttachPath& path = GetParam();
  if (path.feature != nullptr) {
    REQUIRE_FEATURE(path.feature);
  }
  on_stage([&](Stage& stage) {
    fail_calls_in_turn(path, stage, ENOMEM);
    if (runs_in_full()) fail_calls_in_turn(path, stage, EPERM);
  });
}

INSTANTIATE_TEST_SUITE_P(Each, FailedCall, testing::ValuesIn(attach_paths()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace perfhook::test
