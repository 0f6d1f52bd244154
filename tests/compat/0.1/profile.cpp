#include <perfhook/command.hpp>
#include <perfhook/profile.hpp>
#include <perfhook/profile/formats.hpp>
#include <perfhook/profile/profile.hpp>
#include <perfhook/profile/profiler.hpp>

#include "check.hpp"

using namespace ph::profile;

void options_in_their_order() {
  use(Profiler{}, cut_mark, lost_mark, unsampled_mark);
  use(ProfilerOptions{
      .target = {}, .event = {}, .rate = {}, .with = {}, .stacks = {}, .max_stacks = 16});
  use(FlameGraphOptions{.title = "", .ratio_numerator = "", .ratio_denominator = ""});
}

int main() {
  const Profile made{
      .event = "cycles",
      .weight_is_time = false,
      .rate = {},
      .with_events = {},
      .start = {},
      .duration = {},
      .frames = {{.name = "main",
                  .kernel = false,
                  .file = "app",
                  .address = 1,
                  .source_file = "",
                  .line = 0,
                  .inlined = false}},
      .stacks =
          {{.comm = "app", .frames = {0}, .cut = true, .samples = 1, .weight = 7, .with = {}}},
      .loss = {},
      .notes = {}};
  CHECK(to_folded(made) == "app;[cut];main 7\n");
  CHECK(to_pprof(made).starts_with("\x1f\x8b"));
  CHECK(to_top_list(made, {.rows = 5}).find("main") != std::string::npos);
  CHECK(to_flame_graph(made, {.title = "Mine"}).find("Mine") != std::string::npos);

  ph::Command command{{"./work"}};
  Profiler profiler{
      {.target = command.target(), .event = ph::Event::parse("syscalls:sys_enter_getppid")}};
  command.start();
  while (!command.status()) profiler.poll(std::chrono::milliseconds{10});
  profiler.stop();
  uint64_t samples = 0;
  for (const Stack& stack : profiler.drain().stacks) samples += stack.samples;
  CHECK(samples == 1000);
}
