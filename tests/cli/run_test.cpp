#include <sys/stat.h>

#include "cli/tool.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

// Does `steps` under a name of their own, once the code that they need has been faulted in.
std::string under_name(const std::string& name, const std::string& steps) {
  return " name before touch 1 name " + name + " " + steps + " name after ";
}

// None may be missing. A few more can come if the kernel moves one of the program's pages.
void expect_faults(const Value& counted, uint64_t touched) {
  EXPECT_GE(counted.as_unsigned(), touched);
  EXPECT_LE(counted.as_unsigned(), touched + 3);
}

Arguments run_overflows(const std::string& attach, const Arguments& more = {}) {
  return tool({"run", asset("run_overflows.bpf.o"), "--attach", attach}) + more;
}

Arguments run_on_faults(const std::string& handler, const Arguments& more) {
  return run_overflows(handler + "=page-faults/period=1/u", more);
}

Arguments as_json_of(std::string_view steps) {
  return Arguments{"--format", "json", "--"} + workload(steps);
}

double global_of(const Value& report, std::string_view name) {
  return rows_of(report, ".bss").at(0).at("value").at(name).as_double();
}

Value value_for_name(const Value& report, std::string_view comm) {
  return value_of(report, "by_name", Value::Record{{"comm", comm}});
}

TEST(RunLive, RunsAHandlerOnceInAMillionCycles) {
  REQUIRE_FEATURE("exact-pmu");
  Process loop{workload("pin 0 say ready wait spin 100000000")};
  loop.read_line();
  Process perfhook{run_overflows("on_overflow=cycles/period=1000000/",
                                 {"--format", "json", "-p", std::to_string(loop.pid())})};
  perfhook.await_error_text("Attached");
  loop.resume();
  const double hits = global_of(report_of(perfhook.finish()), "hits");
  RecordProperty("hits", static_cast<int>(hits));
  EXPECT_NEAR(hits, 100, 3);
}

TEST(RunLive, CountsTheFaultsOfACommandItsThreadsAndItsOrphans) {
  const Value report = report_of(
      run(run_on_faults("on_overflow", as_json_of("thread [" + under_name("worker", "touch 500") +
                                                  "] join orphan [ sleep 50" +
                                                  under_name("late", "touch 700") + "]"))));
  expect_faults(value_for_name(report, "worker"), 500);
  expect_faults(value_for_name(report, "late"), 700);
  EXPECT_EQ(report.at("command"), "run");
}

TEST(Run, DecodesEveryShapeOfMap) {
  const Value report = report_of(run(run_on_faults("fill", as_json_of(""))));
  EXPECT_EQ(value_of(report, "shaped", 7),
            parse_json(R"({"largest":18446744073709551615,"negative":-5,"mood":"BUSY",
                           "low":3,"high":17,"inner":{"pair":[1,2]}})"));
  EXPECT_EQ(rows_of(report, "shaped").size(), 100);
  EXPECT_EQ(value_of(report, "untyped", "ab01"), "0102ff");
  EXPECT_TRUE(contains(report.at("notes").to_string(), "queue map cannot be listed"));
  EXPECT_TRUE(contains(report.at("notes").to_string(), "on_overflow, on_member, unchecked"));
}

TEST(Run, MergesKeysThatDifferOnlyAfterTheirTerminator) {
  const Value report = report_of(run(run_on_faults("fill", as_json_of(""))));
  EXPECT_EQ(rows_of(report, "by_name").size(), 1);
  EXPECT_EQ(value_for_name(report, "twin"), 2);
}

TEST(Run, PrintsTheChosenMapsAsTextAndCsv) {
  const auto printed = [](const Arguments& options) {
    return run(run_on_faults("fill", options + Arguments{"--"} + workload(""))).out;
  };
  EXPECT_EQ(printed({"--map", "shaped"}),
            "shaped:\n"
            "key               largest  negative  mood  low  high  inner.pair\n"
            "  7  18446744073709551615        -5  BUSY    3    17  [1, 2]\n"
            "(and 99 rows of zeroes)\n");
  EXPECT_EQ(printed({"--map", "by_name,untyped", "--format", "csv"}),
            "table,comm,value,key\nby_name,twin,2,\nuntyped,,0102ff,ab01\n");
}

TEST(Run, RepairsANameThatTheKernelCutMidCharacter) {
  const Value report = report_of(
      run(run_on_faults("on_overflow", as_json_of(under_name("\x1b\"ééééééé", "touch 100")))));
  expect_faults(value_for_name(report, "\x1b\"éééééé�"), 100);
}

TEST(Run, KeepsCpusApartOnRequestAndNarrowsToThem) {
  REQUIRE_FEATURE("two-cpus");
  const Arguments work = as_json_of("pin 0" + under_name("both", "touch 300 pin 1 touch 900"));
  const Value apart = value_for_name(
      report_of(run(run_on_faults("on_overflow", Arguments{"--per-cpu"} + work))), "both");
  expect_faults(apart.at("0"), 300);
  expect_faults(apart.at("1"), 900);
  const Value narrowed = report_of(run(run_on_faults("on_overflow", Arguments{"-C", "1"} + work)));
  expect_faults(value_for_name(narrowed, "both"), 900);
}

TEST(Run, SaysWhenNoMapShownHasCpusToKeepApart) {
  const Arguments options = Arguments{"--per-cpu", "--map", ".bss"} + as_json_of("");
  EXPECT_TRUE(contains(run(run_on_faults("on_overflow", options)).err, "changes nothing"));
}

TEST(Run, SetsAConstantAndAMapSizeAndSaysWhenTheMapIsFull) {
  const Value report = report_of(run(
      run_on_faults("on_overflow", Arguments{"--set", "step=1000000", "--map-size", "by_name=2"} +
                                       as_json_of("name a touch 9 name b touch 9"))));
  EXPECT_GT(global_of(report, "hits"), 18'000'000);
  EXPECT_EQ(rows_of(report, "by_name").size(), 2);
  EXPECT_TRUE(contains(report.at("notes").to_string(), "--map-size by_name=N"));
  EXPECT_EQ(report.at("loss").at("map_full"), Value());
}

TEST(Run, GroupsASecondHandlerWithTheFirst) {
  const Value report = report_of(run(
      run_overflows("on_overflow={page-faults/period=10,name=a/,on_member=faults/period=100/}:u",
                    as_json_of("touch 5000"))));
  EXPECT_NEAR(global_of(report, "member_hits"), 52, 3);
  EXPECT_NEAR(global_of(report, "hits"), 10 * global_of(report, "member_hits"), 20);
}

TEST(RunLive, LetsAHandlerReadAGroupedCounter) {
  const Value report =
      report_of(run(tool({"run", asset("run_group.bpf.o"), "--attach",
                          "read_member={page-faults/period=1/,minors=minor-faults}"}) +
                    as_json_of("pin 0 touch 1000")));
  EXPECT_GE(global_of(report, "reads"), 1000);
  EXPECT_GE(global_of(report, "rises"), 999);
  EXPECT_EQ(report.at("tables").find("minors"), nullptr);
}

TEST(Run, ExplainsEachBadRequestAndNeverStartsTheCommand) {
  struct BadRequest {
    std::string attach;
    Arguments more;
    const char* message;
    const char* hint;
  };
  const std::string good = "on_overflow=cpu-clock/freq=99/";
  for (const BadRequest& bad : std::vector<BadRequest>{
           {"on_overflow=cpu-clock", {}, "neither a period nor", "on_overflow=cpu-clock/freq=99/"},
           {"on_overflow=cpu-clock/period=1,freq=1/", {}, "period", ""},
           {"on_overflow=cpu-clock/period=0/", {}, "period", ""},
           {"on_overflow=cpu-clock/freq=0/", {}, "freq", ""},
           {"on_overflow=cpu-clock/freq=100000000/", {}, "100000000", "max_sample_rate"},
           {"on_overflow=cpu-clokc/freq=99/", {}, "cpu-clokc", "'cpu-clock'"},
           {"cpu-clock/freq=99/", {}, "is not HANDLER=HOOK", "name"},
           {"on_overflw=cpu-clock/freq=99/", {}, "no handler 'on_overflw'", "on_member, fill"},
           {"on_overflow={cpu-clock/freq=99/,faults}", {}, "nothing would read", "MAP="},
           {"on_overflow={cpu-clock/freq=99/,by_name=faults}", {}, "by_name", ""},
           {"on_overflow={cpu-clock/freq=99/", {}, "does not end", "quotes"},
           {good, {"--attach", good}, "would count double", "once"},
           {good, {"--map", "by_nmae"}, "no map 'by_nmae'", "shaped, untyped"},
           {good, {"--map-size", "by_name=-1"}, "not a whole number", "sign"},
           {good, {"--record", "by_name=shapes"}, "does not apply", "ring buffer"},
           {good, {"--set", "stpe=1"}, "stpe", "step"},
           {good, {"--set", "step=4294967296"}, "step", ""},
           {good, {"--set", "step=1", "--set", "step=2"}, "twice", "one value"},
           {good, {"-C", "60000"}, "60000", ""},
           {good, {"-o", "/no/such/folder/out"}, "cannot write", "folder"}}) {
    const Arguments command = Arguments{"--"} + workload("say started");
    EXPECT_TRUE(
        refused(run(run_overflows(bad.attach, bad.more + command)), 2, bad.message, bad.hint));
  }
}

TEST(Run, ListsTheHandlersWhenThereIsNothingToAttach) {
  EXPECT_TRUE(refused(run(tool({"run", asset("run_overflows.bpf.o")})), 2,
                      "on_overflow (perf_event), on_member", "--attach on_overflow="));
}

TEST(Run, RefusesAFileThatIsNoBpfObject) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  const std::string object = sys::read_file(asset("run_overflows.bpf.o")).value();
  for (const std::string& path :
       {folder / "absent", folder / "fifo", folder.write("empty", ""), folder.write("c", "int a;"),
        folder.write("cut", object.substr(0, object.size() / 2)), asset("workload"),
        std::string("/dev/zero")}) {
    EXPECT_TRUE(refused(run(tool({"run", path})), 2, path.substr(path.rfind('/') + 1)));
  }
}

TEST(Run, RefusesADeadPidAndAMissingCommand) {
  Process gone{workload("")};
  const std::string pid = std::to_string(gone.pid());
  gone.finish();
  EXPECT_TRUE(refused(run(run_on_faults("fill", {"-p", pid})), 2, "process " + pid, "exited"));
  EXPECT_TRUE(refused(run(run_on_faults("fill", {"--", "no-such-program"})), 2, "not in PATH"));
}

TEST(Run, SumsUpAVerifierRefusalAndPrintsTheLogOnRequest) {
  const Outcome brief = run(run_on_faults("unchecked", {"--", "true"}));
  EXPECT_TRUE(refused(brief, 2, "*unchecked_count = 1;", "--verifier-log"));
  EXPECT_EQ(std::count(brief.err.begin(), brief.err.end(), '\n'), 3);
  EXPECT_TRUE(refused(run(run_on_faults("unchecked", {"--verifier-log", "--", "true"})), 2,
                      "call bpf_map_lookup_elem"));
}

TEST(Run, NamesTheLimitWheneverDescriptorsRunOut) {
  int refusals = 0;
  for (int limit = 5; limit < 100; ++limit, ++refusals) {
    const Outcome outcome =
        run(Arguments{"sh", "-c", "ulimit -n " + std::to_string(limit) + "; exec \"$@\"", "sh"} +
            run_on_faults("on_overflow", as_json_of("")));
    if (outcome.status == 0) break;
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_TRUE(contains(outcome.err, "ulimit -n"));
  }
  EXPECT_GT(refusals, 5);
  EXPECT_LT(refusals, 90);
}

TEST(Run, NamesTheMissingPrivilege) {
  EXPECT_TRUE(refused(run(Arguments{"setpriv", "--bounding-set=-all", "--inh-caps=-all"} +
                          run_on_faults("fill", {"--", "true"})),
                      4, "CAP_", "root"));
}

TEST(RunLive, SaysThatThereIsNoPmu) {
  REQUIRE_FEATURE("no-pmu");
  EXPECT_TRUE(
      refused(run(run_overflows("fill=cycles/freq=99/", {"--", "true"})), 3, "PMU", "cpu-clock"));
}

TEST(RunLive, RefusesAnOfflineCpu) {
  REQUIRE_FEATURE("guest");
  const GuestSetting unplugged{"/sys/devices/system/cpu/cpu1/online", "0"};
  EXPECT_TRUE(refused(run(run_on_faults("fill", {"-C", "1", "-d", "1ms"})), 2, "offline"));
}

}  // namespace
}  // namespace perfhook::test
