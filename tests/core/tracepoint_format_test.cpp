#include <perfhook/event.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdlib>

#include "base/text.hpp"
#include "perf/event_set.hpp"
#include "support/child.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"
#include "support/work.h"
#include "sys/mounts.hpp"
#include "sys/tracefs.hpp"

namespace perfhook {
namespace {

TEST(TracepointFormatLive, DescribesTheFieldsOfTheRunningKernel) {
  const auto format = TracepointFormat::find("sched", "sched_switch");
  ASSERT_EQ(format.fields().size(), 7U);
  EXPECT_EQ(format.fields()[0].name(), "prev_comm");
  EXPECT_EQ(format.fields()[0].offset(), 8U);
  EXPECT_TRUE(format.fields()[0].is_string());
  const TracepointField& pid = format.field("prev_pid");
  EXPECT_EQ(pid.type(), "pid_t");
  EXPECT_EQ(pid.offset(), 24U);
  EXPECT_EQ(pid.size(), 4U);
  EXPECT_TRUE(pid.is_signed());
  EXPECT_EQ(TracepointFormat::find("sched", "sched_process_exec").field("filename").layout(),
            FieldLayout::data_loc);
  EXPECT_ERROR(format.field("prev_pdi"), not_found, "no field 'prev_pdi'", "'prev_pid'");
  EXPECT_ERROR(format.field("common_pid"), not_found, "no field", "its fields are prev_comm");
}

TEST(TracepointFormatLive, AnEventByItsNameCountsEachHit) {
  detail::EventSet calls{{{Event::parse("syscalls:sys_enter_getppid")}}, Target{}};
  calls.enable();
  call_getppid(1000);
  EXPECT_EQ(calls.read().begin()->second.at(0).value, 1000U);
}

TEST(TracepointFormatLive, EverySpellingGivesTheSameEvent) {
  const uint64_t id = TracepointFormat::find("sched", "sched_switch").id();
  for (const Event& event :
       {events::tracepoint("sched", "sched_switch"), Event::parse("sched:sched_switch:k"),
        Event::parse("tracepoint:sched:sched_switch/period=3/"), Event::parse("sch?d:*_switch")}) {
    EXPECT_EQ(event.kind(), EventKind::tracepoint) << event.name();
    EXPECT_EQ(event.type(), 2U) << event.name();
    EXPECT_EQ(event.config(), id) << event.name();
  }
  const auto groups = Event::parse_groups("syscalls:sys_*_getppid,{syscalls:sys_*_getppid}:k");
  ASSERT_EQ(groups.size(), 3U);
  EXPECT_EQ(groups[1].at(0).name(), "syscalls:sys_exit_getppid");
  EXPECT_EQ(groups[2].at(1).name(), "syscalls:sys_exit_getppid:k");
}

TEST(TracepointFormatLive, UnknownNamesGetNearMatches) {
  EXPECT_ERROR(Event::parse_groups("cs,sched:sched_swich"), not_found,
               "unknown tracepoint 'sched:sched_swich' at position 4", "'sched_switch'");
  EXPECT_ERROR(events::tracepoint("irq", "sched_switch"), not_found, "unknown",
               "'sched:sched_switch'");
  EXPECT_ERROR(Event::parse("sched_switch"), not_found, "unknown event", "'sched:sched_switch'");
  EXPECT_ERROR(events::tracepoint("shced", "x"), not_found, "unknown", "did you mean 'sched'");
  EXPECT_ERROR(events::tracepoint("sched", "enable"), not_found, "unknown tracepoint");
  EXPECT_ERROR(Event::parse("sched:nothing*"), not_found, "no tracepoint matches");
}

// The other mounts of tracefs would share the mode that this sets.
TEST(TracepointFormatLive, TellsNotMountedAndNotPermittedFromNoSuchEvent) {
  REQUIRE_FEATURE("guest");
  const test::ScratchFolder folder;
  ASSERT_EQ(chmod(folder.path().c_str(), 0755), 0);
  const auto as_plain_user = [](const std::function<void()>& checks) {
    test::in_child([&] {
      test::become_plain_user();
      checks();
    });
  };
  test::in_child([&] {
    test::enter_private_mounts();
    while (const auto path = sys::find_mount("tracefs")) ASSERT_EQ(umount(path->c_str()), 0);
    EXPECT_EQ(sys::Tracefs{}.path(), "");
    EXPECT_EQ(sys::find_mount("tracefs"), std::nullopt);
    as_plain_user([] {
      EXPECT_ERROR(Event::parse("sched:sched_switch"), not_permitted, "is not mounted", "mount -t");
      EXPECT_ERROR(Event::parse("cs:x"), invalid_argument, "unknown modifier");
    });

    const char* elsewhere = folder.path().c_str();
    ASSERT_EQ(mount("none", elsewhere, "tracefs", 0, "mode=700"), 0);
    EXPECT_EQ(sys::Tracefs{}.path(), folder.path());
    as_plain_user([] {
      EXPECT_ERROR(Event::parse("sched:sched_switch"), not_permitted, "is closed", "gid=1000");
    });

    ASSERT_EQ(mount("none", elsewhere, nullptr, MS_REMOUNT, "mode=750,gid=1000"), 0);
    as_plain_user([] {
      EXPECT_EQ(Event::parse("sched:sched_switch").kind(), EventKind::tracepoint);
      EXPECT_ERROR(Event::parse("sched:nothing"), not_found, "unknown tracepoint");
    });
    EXPECT_EQ(mount("none", elsewhere, nullptr, MS_REMOUNT, "mode=700,gid=0"), 0);
  });
}

class ChosenTracefs : public testing::Test {
 protected:
  void SetUp() override { setenv("PERFHOOK_TRACEFS", folder_.path().c_str(), 1); }
  void TearDown() override { unsetenv("PERFHOOK_TRACEFS"); }

  void add(const std::string& path, std::string_view fields) const {
    folder_.write(
        "events/" + path + "/format",
        formatted("name: x\nID: 7\nformat:\n\tfield:int "
                  "common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n{}\nprint fmt: \"\nfield:no;\"\n",
                  fields));
  }

 private:
  test::ScratchFolder folder_;
};

TEST_F(ChosenTracefs, ReadsEachShapeOfField) {
  add("a/b",
      "\tfield:const char *path;\toffset:8;\tsize:8;\tsigned:0;\n"
      "\tfield:__u8 from[sizeof(struct in6_addr)];\toffset:16;\tsize:16;\tsigned:0;\n"
      "\tfield:__rel_loc char[] note;\toffset:32;\tsize:4;\tsigned:1;\n"
      "\tfield:__data_loc u64[] words;\toffset:36;\tsize:4;\tsigned:0;\n"
      "\tfield:char rest;\toffset:40;\tsize:0;\tsigned:1;\n");
  using Shape = std::tuple<std::string, std::string, FieldLayout, bool>;
  std::vector<Shape> shapes;
  const auto format = TracepointFormat::find("a", "b");
  for (const TracepointField& field : format.fields()) {
    shapes.emplace_back(field.name(), field.type(), field.layout(), field.is_string());
  }
  EXPECT_EQ(format.id(), 7U);
  EXPECT_EQ(shapes, (std::vector<Shape>{
                        {"path", "const char *", FieldLayout::scalar, false},
                        {"from", "__u8[sizeof(struct in6_addr)]", FieldLayout::array, false},
                        {"note", "__rel_loc char[]", FieldLayout::rel_loc, true},
                        {"words", "__data_loc u64[]", FieldLayout::data_loc, false},
                        {"rest", "char", FieldLayout::array, true}}));
}

TEST_F(ChosenTracefs, ANameNeverBecomesAPath) {
  add("a/b", "");
  add("a/b/c", "");
  add("../outside", "");
  for (const auto& name : std::vector<std::pair<std::string, std::string>>{
           {"..", "outside"}, {"a/b", "c"}, {"a", "../a/b"}, {"a", std::string("b\0c", 3)}}) {
    EXPECT_ERROR(TracepointFormat::find(name.first, name.second), invalid_argument,
                 "not a tracepoint's name");
    EXPECT_EQ(sys::Tracefs{}.format(name.first, name.second), std::nullopt);
  }
}

TEST_F(ChosenTracefs, AnEmptyFolderOrDamagedFormatIsNotAMissingEvent) {
  EXPECT_ERROR(Event::parse("a:b"), invalid_argument, "PERFHOOK_TRACEFS names", "unset");
  add("a/b", "\tfield:int x;\toffset:many;\tsize:4;\tsigned:1;\n");
  EXPECT_ERROR(Event::parse("a:b"), failed, "cannot understand the format");
}

}  // namespace
}  // namespace perfhook
