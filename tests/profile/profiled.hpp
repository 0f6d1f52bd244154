#pragma once

#include <gtest/gtest.h>
#include <perfhook/command.hpp>
#include <perfhook/exit_watch.hpp>
#include <perfhook/profile.hpp>

#include "support/process.hpp"

// Taking a command's profile, and reading it.
namespace perfhook::profile {

inline test::Arguments call_paths(test::Arguments job) {
  job.insert(job.begin(), test::asset("call_paths"));
  return job;
}

inline ProfilerOptions every_fault() {
  return {.event = events::page_faults(), .rate = Rate::period(1)};
}

inline void follow_to_the_end(Command& command, Profiler& profiler) {
  ExitWatch watch{command.target()};
  command.start();
  while (!watch.ended()) profiler.poll(std::chrono::milliseconds{10});
  EXPECT_EQ(command.wait(), 0);
  profiler.stop();
}

inline Profile profile_of(const test::Arguments& arguments, ProfilerOptions options) {
  Command command{arguments};
  options.target = command.target();
  Profiler profiler{options};
  follow_to_the_end(command, profiler);
  return profiler.drain();
}

// "[cut];main;work;"
inline std::string path_of(const Profile& profile, const Stack& stack) {
  std::string path = stack.cut ? "[cut];" : "";
  for (const uint32_t frame : stack.frames) path += profile.frames[frame].name + ";";
  return path;
}

// The totals of the stacks whose path holds that text.
inline Stack total_in(const Profile& profile, std::string_view part = {}) {
  Stack total{.with = std::vector<uint64_t>(profile.with_events.size())};
  for (const Stack& stack : profile.stacks) {
    if (path_of(profile, stack).find(part) == std::string::npos) continue;
    total.samples += stack.samples;
    total.weight += stack.weight;
    for (size_t i = 0; i < total.with.size(); ++i) total.with[i] += stack.with[i];
  }
  return total;
}

inline std::string notes_of(const Profile& profile) {
  return testing::PrintToString(profile.notes);
}

}  // namespace perfhook::profile
