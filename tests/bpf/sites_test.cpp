#include <perfhook/bpf.hpp>

#include <filesystem>
#include <map>

#include "bpf/exits_program.hpp"
#include "bpf/probe/probe_event.hpp"
#include "support/scratch.hpp"
#include "support/work.h"

namespace perfhook::test {
namespace {

using bpf::Hook;
using HitsBySite = std::map<std::string, uint64_t>;

Arguments sites_matching(const std::string& pattern) {
  Arguments sites;
  for (const auto& match : Hook::parse_pattern(pattern).value().expand().matches) {
    sites.push_back(match.site);
  }
  std::sort(sites.begin(), sites.end());
  return sites;
}

// What the handler on_site has counted, without the sites that were not hit.
HitsBySite hits_by_site(const ProbeCounts& counts, const bpf::Attachment& attached) {
  HitsBySite hits;
  const Arguments sites = attached.sites();
  for (const auto& [index, count] :
       counts.object.map<uint32_t, uint64_t>("hits_by_cookie").snapshot()) {
    if (count != 0) hits[sites.at(index)] += count;
  }
  return hits;
}

TEST(Sites, PatternsExpandToTheNamesThatAttachmentsGive) {
  EXPECT_EQ(sites_matching("syscall:getp*id"), (Arguments{"getpgid", "getpid", "getppid"}));
  EXPECT_EQ(sites_matching("sched:sched_swit*"), Arguments{"sched:sched_switch"});
  EXPECT_EQ(sites_matching("tracepoint::sched_switch"), Arguments{"sched:sched_switch"});
  EXPECT_EQ(sites_matching("rawtracepoint:sys_e*"), (Arguments{"sys_enter", "sys_exit"}));
  EXPECT_EQ(sites_matching("uprobe:" + asset("probed_pie") + ":app::work"),
            (Arguments{"app::work(double)", "app::work(int)"}));
  EXPECT_EQ(sites_matching("syscall:no_such_*"), Arguments{});
  EXPECT_ERROR(sites_matching("syscall:getppidd"), not_found, "getppidd", "getppid");
  EXPECT_FALSE(Hook::parse_pattern("skl::CYCLES"));

  const ProbeCounts records{"on_record"};
  for (const char* text : {"syscall:uname", "sysret:getppid", "sched:sched_process_exec"}) {
    const auto match = Hook::parse(text).expand().matches.at(0);
    EXPECT_EQ(match.hook.is_return(), Hook::parse(text).is_return());
    EXPECT_EQ(records.attach(text, Target{}).sites(), Arguments{match.site});
  }
  const auto tick =
      Hook::parse_pattern("usdt:" + asset("probed_pie")).value().expand().matches.at(0);
  const ProbeCounts probes{"on_entry"};
  EXPECT_EQ(tick.hook.attach(probes.object, "", Target{}).sites(), Arguments{tick.site});
}

TEST(Sites, ACookieIsAValueOrAnIndex) {
  EXPECT_ERROR(bpf::Kprobe{"vfs_*"}.cookie(1).index_sites(), invalid_argument, "both", "one of");
  EXPECT_ERROR(bpf::Kprobe{"vfs_*"}.index_sites().cookie(1), invalid_argument, "both", "one of");
}

TEST(SitesLive, EachFunctionOfAPatternHasItsIndexOnEntryAndReturn) {
  HeldExits target{{"cold", "20", "switch", "7", "empty", "3"}};
  const Hook hook = Hook::parse(exits_hook("exit_[ces][omw][lpi]*"));
  if (!bpf::detail::has_cookies()) {
    EXPECT_ERROR(hook.indexed().attach(ProbeCounts{"on_entry"}.object, "", target.tree()),
                 not_supported, "cookie", "5.15");
    return;
  }
  const ProbeCounts entries{"on_site"};
  const ProbeCounts returns{"on_site"};
  const ProbeCounts plain{"on_cookie"};
  const auto on_entry = hook.indexed().attach(entries.object, "", target.tree());
  const auto on_return = hook.on_return().indexed().attach(returns.object, "", target.tree());
  const auto unindexed = hook.attach(plain.object, "", target.tree());
  target.output();
  const HitsBySite calls{{"exit_cold", 20}, {"exit_switch", 7}, {"exit_empty", 3}};
  EXPECT_EQ(hits_by_site(entries, on_entry), calls);
  EXPECT_EQ(hits_by_site(returns, on_return), calls);
  EXPECT_EQ(unindexed.sites(), on_entry.sites());
  EXPECT_EQ(plain.hits(), 30);
  EXPECT_EQ(plain.sum(), 0);
}

TEST(Sites, ReturnsThatCannotBeToldApartAreRefused) {
  HeldExits target{{}};
  const ProbeCounts counts{"on_site"};
  const auto attach = [&](const char* pattern) {
    return Hook::parse(exits_hook(pattern))
        .on_return()
        .indexed()
        .attach(counts.object, "", target.tree());
  };
  EXPECT_ERROR(attach("exit_[it][na]*"), not_supported, "shares a return with", "by itself");
  EXPECT_ERROR(attach("exit_[ip][no]*"), not_supported, "'exit_pointer' may end in", "by itself");
  EXPECT_EQ(attach("exit_tail").sites(), Arguments{"exit_tail"});
}

TEST(Sites, ManyFunctionsKeepTheirIndexesInAReplacedFile) {
  const ScratchFolder folder;
  const std::string app = folder / "app";
  std::filesystem::copy_file(asset("exits"), app);
  const ProbeCounts counts{"on_site"};
  auto attached = bpf::Uprobe{app, "*"}.index_sites().pid(getpid()).attach(counts.object);
  const Arguments before = attached.sites();
  ASSERT_GT(before.size(), 32U);
  EXPECT_TRUE(contains(notes_of(attached), "only 32 sites apart")) << notes_of(attached);
  ASSERT_EQ(run({app, "cold", "20"}).status, 0);

  std::filesystem::copy_file(asset("probed_pie"), app + ".new");
  std::filesystem::rename(app + ".new", app);
  attached.refresh();
  ASSERT_EQ(run({"env", "LD_LIBRARY_PATH=" + asset(""), app, "call", "9"}).status, 0);
  HitsBySite hits = hits_by_site(counts, attached);
  EXPECT_EQ(hits["exit_cold"], 20);
  EXPECT_EQ(hits["probed_function"], 9);
  EXPECT_EQ(hits["main"], 2);
  Arguments after = attached.sites();
  after.resize(before.size());
  EXPECT_EQ(after, before);
}

TEST(SitesLive, EachKernelFunctionOfAPatternHasItsIndex) {
  REQUIRE_FEATURE("kprobes");
  const std::string whole =
      Hook::parse_pattern("kprobe:__*64_sys_getppid").value().expand().matches.at(0).site;
  const std::string stem = whole.substr(0, whole.size() - std::string_view{"ppid"}.size());
  const bpf::Kprobe kprobe = bpf::Kprobe{stem + "p*id"}.index_sites().tid(gettid());
  if (!bpf::detail::has_cookies()) {
    EXPECT_ERROR(kprobe.attach(ProbeCounts{"on_entry"}.object), not_supported, "cookie", "5.15");
    return;
  }
  const ProbeCounts counts{"on_site"};
  auto attached = kprobe.attach(counts.object);
  call_getppid(5);
  for (int i = 0; i < 3; ++i) static_cast<void>(getpgid(0));
  attached.disable();
  HitsBySite hits = hits_by_site(counts, attached);
  EXPECT_EQ(attached.sites().size(), 3U);
  EXPECT_EQ(hits[stem + "ppid"], 5);
  EXPECT_EQ(hits[stem + "pgid"], 3);
}

}  // namespace
}  // namespace perfhook::test
