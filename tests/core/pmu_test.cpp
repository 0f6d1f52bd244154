#include <perfhook/event_list.hpp>

#include <linux/perf_event.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "event/event_spec.hpp"
#include "event/parse.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"

namespace perfhook {
namespace {

using detail::Encoding;
using Encodings = std::vector<Encoding>;

/// A sysfs for hardware that no guest has.
class FakeSysfs {
 public:
  /// Each file is "NAME=CONTENT".
  void add(const std::string& pmu, std::initializer_list<std::string_view> files) const {
    for (const std::string_view file : files) {
      const size_t equals = file.find('=');
      root_.write(formatted("bus/event_source/devices/{}/{}", pmu, file.substr(0, equals)),
                  formatted("{}\n", file.substr(equals + 1)));
    }
  }

  void add_hybrid_cores() const {
    add("cpu_core", {"type=4", "cpus=0-7", "format/event=config:0-7", "events/mem-loads=event=0xcd",
                     "events/slots=event=0xa4"});
    add("cpu_atom",
        {"type=10", "cpus=8-15", "format/event=config:0-7", "events/mem-loads=event=0xd0"});
  }

  [[nodiscard]] Event event(std::string_view text) const {
    return detail::parse_event_groups(text, detail::PmuTree{root_.path()}).at(0).at(0);
  }
  [[nodiscard]] Encodings encode(std::string_view text) const {
    return detail::EventSpec::of(event(text)).encodings;
  }

 private:
  test::ScratchFolder root_;
};

class PmuEvents : public testing::Test, public FakeSysfs {
 protected:
  void add_plain_cpu() const {
    add("cpu", {"type=4", "format/event=config:0-7,32-35", "format/umask=config:8-15",
                "format/inv=config:23", "format/ldlat=config1:0-15", "format/far=config3:4-7",
                "events/mem-loads=event=0xcd,umask=0x1,ldlat=3", "events/cpu-cycles=event=0x3c",
                "events/picky=event=1,umask=?"});
  }
};

TEST_F(PmuEvents, TermsFillTheBitsThatTheFormatNames) {
  add_plain_cpu();
  EXPECT_EQ(encode("cpu/event=0x1c2,umask=3,inv,ldlat=30,far=2/"),
            (Encodings{{.type = 4, .config = 0x1'0080'03c2, .config1 = 30, .config3 = 0x20}}));
  EXPECT_EQ(encode("cpu/r1a8/"), (Encodings{{.type = 4, .config = 0x1a8}}));
  EXPECT_EQ(encode("cpu/instructions/"), (Encodings{{.type = 0, .config = 1}}));
  EXPECT_TRUE(event("cpu/event=1/").needs_hardware_pmu());
}

TEST_F(PmuEvents, ANamedEventIsFoundWithOrWithoutItsPmuAndCanBeRefined) {
  add_plain_cpu();
  const Encodings loads{{.type = 4, .config = 0x1cd, .config1 = 3}};
  for (const char* text : {"cpu/mem-loads/", "mem-loads:u", "MEM-LOADS", "cpu/event=mem-loads/"}) {
    EXPECT_EQ(encode(text), loads) << text;
  }
  EXPECT_EQ(encode("cpu/ldlat=4,mem-loads/")[0].config1, 4U);
  EXPECT_EQ(encode("mem-loads/ldlat=4/")[0].config1, 4U);
  EXPECT_EQ(encode("cpu/picky,umask=2/")[0].config, 0x201U);
  EXPECT_EQ(event("cpu/cpu-cycles/").generic_name(), "cycles");
}

TEST_F(PmuEvents, BadTermsAreExplained) {
  add_plain_cpu();
  add("odd", {"type=9", "format/wide=config:0-64", "events/mem-loads=config=1"});
  EXPECT_ERROR(event("cpu/umask=0x100/"), invalid_argument, "not fit in 'umask' at position 11",
               "0xff");
  EXPECT_ERROR(event("cpu/umsak=1/"), not_found, "'umsak' at position 5", "'umask'");
  EXPECT_ERROR(event("cpu/mem-laods/"), not_found, "no term or event", "'mem-loads'");
  EXPECT_ERROR(event("cpu/picky/"), invalid_argument, "needs a value for 'umask'", "umask=N");
  EXPECT_ERROR(event("cpu/mem-loads,cpu-cycles/"), invalid_argument, "a second event");
  EXPECT_ERROR(event("cpu/instructions,inv/"), invalid_argument, "generic event has no field");
  EXPECT_ERROR(event("mem-loads"), invalid_argument, "several PMUs", "odd/mem-loads/");
  EXPECT_ERROR(event("odd/wide=1/"), not_supported, "config:0-64", "config=");
  EXPECT_ERROR(event("cpu/..=1/"), not_found, "no term or event '..'");
}

TEST_F(PmuEvents, TheCpuPmuIsUnsupportedWhereThereIsNone) {
  EXPECT_ERROR(event("cpu/event=0x3c/"), not_supported, "no hardware PMU", "cpu-clock");
}

TEST_F(PmuEvents, GenericEventsGetAnEncodingForEachTypeOfCore) {
  add_hybrid_cores();
  const CpuSet big = CpuSet::parse("0-7");
  const CpuSet small = CpuSet::parse("8-15");
  EXPECT_EQ(encode("instructions"),
            (Encodings{{.type = 0, .config = 0x4'0000'0001, .cpus = big},
                       {.type = 0, .config = 0xa'0000'0001, .cpus = small}}));
  EXPECT_EQ(encode("LLC-load-misses"),
            (Encodings{{.type = 3, .config = 0x4'0001'0002, .cpus = big},
                       {.type = 3, .config = 0xa'0001'0002, .cpus = small}}));
  EXPECT_EQ(encode("r3c"), (Encodings{{.type = 4, .config = 0x3c, .cpus = big},
                                      {.type = 10, .config = 0x3c, .cpus = small}}));
  EXPECT_EQ(encode("mem-loads"), (Encodings{{.type = 4, .config = 0xcd, .cpus = big},
                                            {.type = 10, .config = 0xd0, .cpus = small}}));
  EXPECT_EQ(encode("cpu_atom/cycles/"),
            (Encodings{{.type = 0, .config = 0xa'0000'0000, .cpus = small}}));
  EXPECT_EQ(encode("slots"), (Encodings{{.type = 4, .config = 0xa4, .cpus = big}}));
  EXPECT_EQ(encode("cs"), (Encodings{{.type = 1, .config = 3}}));
  EXPECT_ERROR(event("cpu/event=1/"), not_found, "unknown PMU", "'cpu_core' and 'cpu_atom'");
}

TEST_F(PmuEvents, OneTypeOfCoreNeedsNoPmuInItsConfig) {
  add("armv8_pmuv3_0", {"type=8", "cpus=0-3", "format/event=config:0-15"});
  EXPECT_EQ(encode("instructions"), (Encodings{{.type = 0, .config = 1}}));
  EXPECT_EQ(encode("armv8_pmuv3_0/event=8/"), (Encodings{{.type = 8, .config = 8}}));
}

TEST_F(PmuEvents, UncoreBoxesAreSummedOnTheirCpumaskWithScaleAndUnit) {
  for (const char* box : {"0", "1"}) {
    add(formatted("uncore_imc_{}", box),
        {formatted("type=2{}", box), "cpumask=0,28", "format/event=config:0-7",
         "events/cas_count_read=event=4", "events/cas_count_read.scale=6.103515625e-5",
         "events/cas_count_read.unit=MiB"});
  }
  add("uncore_imc_free_running_0", {"type=30", "cpumask=0"});
  const Encodings boxes{{.type = 20, .config = 4, .cpus = CpuSet{0, 28}, .uncore = true},
                        {.type = 21, .config = 4, .cpus = CpuSet{0, 28}, .uncore = true}};
  for (const char* text : {"uncore_imc/cas_count_read/", "imc/event=4/", "cas_count_read"}) {
    EXPECT_EQ(encode(text), boxes) << text;
  }
  const Event reads = event("uncore_imc_1/cas_count_read/");
  EXPECT_EQ(reads.type(), 21U);
  EXPECT_EQ(reads.scale(), 1.0 / 16384);
  EXPECT_EQ(reads.unit(), "MiB");
  EXPECT_TRUE(reads.is_uncore() && !reads.needs_hardware_pmu());

  add("uncore_imc_1", {"events/cas_count_read.unit=KiB"});
  EXPECT_ERROR(event("cas_count_read"), invalid_argument, "units differ");
}

TEST(PmuEventsLive, SysfsNamesHaveTheNumbersOfTheArmManual) {
  REQUIRE_FEATURE("exact-pmu");
  EXPECT_EQ(Event::parse("inst_retired:u").config(), 0x08U);
  EXPECT_EQ(Event::parse("cpu_cycles").config(), 0x11U);
  EXPECT_EQ(Event::parse("cpu_cycles").kind(), EventKind::raw);
  for (const ListedEvent& listed : list_events()) {
    EXPECT_EQ(Event::parse(listed.name()).kind(), listed.kind()) << listed.name();
  }
}

#if defined(__x86_64__) && __has_include(<perfmon/pfmlib.h>)

// The numbers are those of Intel's manual for Skylake.
void check_skylake_names() {
  const FakeSysfs sysfs;
  EXPECT_EQ(sysfs.encode("inst_retired.any_p"), (Encodings{{.type = 4, .config = 0xc0}}));
  EXPECT_EQ(sysfs.event("L1D:REPLACEMENT").config(), 0x151U);
  const Event stalls = sysfs.event("skl::UOPS_ISSUED:ANY:c=1:i=1:u");
  EXPECT_EQ(stalls.config(), 0x180'010eU);
  EXPECT_TRUE(stalls.needs_hardware_pmu() && !stalls.counts_kernel());
  EXPECT_EQ(sysfs.event("inst_retired.any_p/period=7/").rate(), Rate::period(7));
  EXPECT_ERROR(sysfs.event("inst_retird.any_p"), not_found, "unknown", "INST_RETIRED.ANY_P");
  EXPECT_ERROR(sysfs.event("inst_retired.anyp"), invalid_argument, "libpfm4", "INST_RETIRED.ANY_P");
  EXPECT_ERROR(sysfs.event("UOPS_ISSUED:ANY:u:c=1"), invalid_argument, "sets a mode");
  const auto listed = list_vendor_events();
  EXPECT_TRUE(std::any_of(listed.begin(), listed.end(), [](const ListedEvent& event) {
    return event.name().ends_with("L1D.REPLACEMENT") && !event.description().empty();
  }));

  sysfs.add_hybrid_cores();
  EXPECT_ERROR(sysfs.event("inst_retired.any_p"), invalid_argument, "one type of core only");
  EXPECT_EQ(sysfs.encode("skl::inst_retired.any_p")[0].cpus, CpuSet::parse("0-7"));
}

// libpfm4 picks its CPU once, so this takes a fresh process.
TEST(VendorEvents, HaveTheNumbersOfTheVendorsManual) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto check = [] {
    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    check_skylake_names();
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::_Exit(result.total_part_count());
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

#endif

}  // namespace
}  // namespace perfhook
