#include <perfhook/symbols.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>
#include <set>

#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"
#include "symbols/probed_program.hpp"

namespace perfhook::symbols {
namespace {

using test::asset;
using test::contains;

std::set<std::string> names_of(const std::vector<Function>& functions) {
  std::set<std::string> names;
  for (const Function& function : functions) names.insert(function.name());
  return names;
}

FileOffset only_offset(const ElfFile& file, std::string_view name) {
  const auto functions = file.resolve(name);
  EXPECT_EQ(functions.size(), 1U) << name;
  return functions.at(0).offset();
}

TEST(ElfFileLive, OffsetsAreThoseThatTheKernelMapped) {
  for (const std::string name : test::probed_builds) {
    SCOPED_TRACE(name);
    const test::ProbedProgram program{asset(name)};
    EXPECT_EQ(only_offset(ElfFile::open(asset(name)), "probed_function"),
              program.offset_of(program.function));
    const auto library =
        ElfFile::open(name == "probed_static" ? name : "probed", {.pid = program.pid()});
    EXPECT_EQ(only_offset(library, "library_function"),
              program.offset_of(program.library_function));
  }
}

TEST(ElfFile, AddressesAndOffsetsConvertOnlyWithinCode) {
  const auto file = ElfFile::open(asset("probed_no_pie"));
  const Function function = file.resolve("probed_function").at(0);
  EXPECT_EQ(static_cast<uint64_t>(function.address()),
            static_cast<uint64_t>(function.offset()) + 0x400000);
  EXPECT_EQ(file.offset_of(function.address()), function.offset());
  EXPECT_EQ(file.address_of(function.offset()), function.address());
  EXPECT_ERROR(file.offset_of(Address{0x10}), invalid_argument, "address 0x10 is not in", "0x40");
  EXPECT_ERROR(file.address_of(FileOffset{1U << 30}), invalid_argument, "offset 0x40000000");
}

TEST(ElfFile, CxxNamesMatchWholeInEitherForm) {
  const auto file = ElfFile::open(asset("probed_pie"));
  EXPECT_EQ(names_of(file.resolve("app::work")),
            (std::set<std::string>{"app::work(double)", "app::work(int)"}));
  EXPECT_EQ(only_offset(file, "app::work( int )"), only_offset(file, "_ZN3app4workEi"));
  EXPECT_EQ(file.functions("app::*").size(), 3U);
  EXPECT_ERROR(file.resolve("work"), not_found, "has no function 'work'", "'app::work'");
  EXPECT_ERROR(file.resolve("app::work(char)"), not_found, "no function", "'app::work(double)'");
  EXPECT_ERROR(file.resolve("probed_fucntion"), not_found, "no function", "'probed_function'");
  EXPECT_ERROR(file.resolve(""), not_found, "no function");
}

TEST(ElfFile, TheDefaultVersionIsPreferredAndAnotherAccepted) {
  const auto file = ElfFile::open(asset("libprobed.so"));
  EXPECT_EQ(only_offset(file, "versioned_function"), only_offset(file, "versioned_function_2"));
  EXPECT_EQ(file.resolve("versioned_function").at(0).version(), "@@PROBED_2");
  EXPECT_EQ(only_offset(file, "versioned_function@PROBED_1"),
            only_offset(file, "versioned_function_1"));
  EXPECT_EQ(file.functions("versioned_function").size(), 2U);
  EXPECT_ERROR(file.resolve("versioned_function@V9"), not_found, "@V9", "'PROBED_1', 'PROBED_2'");
}

TEST(ElfFile, IfuncsAndNamesakesAreExplained) {
  const auto file = ElfFile::open(asset("probed_pie"));
  EXPECT_ERROR(file.resolve("indirect_function"), invalid_argument, "IFUNC",
               "'indirect_function_plain'");
  EXPECT_TRUE(file.functions("indirect_function").at(0).is_indirect());
  EXPECT_ERROR(ElfFile::open("c").resolve("memcpy"), invalid_argument, "IFUNC");
  EXPECT_ERROR(file.resolve("namesake"), invalid_argument, "ambiguous: 2 functions", "0x");
}

TEST(ElfFile, ADebugFileIsFoundByBuildIdAndMustMatch) {
  const test::ScratchFolder folder;
  const std::string program = test::copy_asset(folder, "probed_stripped", "app");
  const std::string id = ElfFile::open(program).build_id();
  ASSERT_EQ(id.size(), 40U);
  EXPECT_ERROR(ElfFile::open(program).resolve("probed_function"), not_found, "no fun", "stripped");

  test::copy_asset(folder, "probed_no_pie", "probed_stripped.debug");
  const auto misled = ElfFile::open(program);
  EXPECT_ERROR(misled.resolve("probed_function"), not_found, "no function");
  ASSERT_EQ(misled.notes().size(), 1U);
  EXPECT_TRUE(contains(misled.notes()[0], "not from the same build"));

  test::copy_asset(folder, "probed_stripped.debug",
                   "debug/.build-id/" + id.substr(0, 2) + "/" + id.substr(2) + ".debug");
  EXPECT_EQ(only_offset(ElfFile::open(program, {.debug_directories = {folder / "debug"}}),
                        "probed_function"),
            only_offset(ElfFile::open(asset("probed_pie")), "probed_function"));
  EXPECT_ERROR(ElfFile::open(asset("probed_stripped.debug")), invalid_argument, "is a debug file");
}

TEST(ElfFile, WithoutABuildIdTheDebugLinksChecksumDecides) {
  REQUIRE_FEATURE("tools");
  const test::ScratchFolder folder;
  const std::string program = folder / "app";
  ASSERT_EQ(
      test::run({"objcopy", "-R", ".note.gnu.build-id", asset("probed_stripped"), program}).status,
      0);
  const std::string debug = test::asset_bytes("probed_stripped.debug");
  folder.write(".debug/probed_stripped.debug", debug);
  EXPECT_EQ(ElfFile::open(program).build_id(), "");
  EXPECT_EQ(ElfFile::open(program).resolve("probed_function").size(), 1U);
  folder.write(".debug/probed_stripped.debug", debug + "x");
  EXPECT_ERROR(ElfFile::open(program).resolve("probed_function"), not_found, "no function");
}

TEST(ElfFile, ADebugLinkLeadsToNoFifoAndNoPrivateFileOfAnotherUser) {
  const test::ScratchFolder folder;
  const std::string program = test::copy_asset(folder, "probed_stripped", "app");
  const std::string link = folder / "probed_stripped.debug";
  ASSERT_EQ(mkfifo(link.c_str(), 0666), 0);
  EXPECT_TRUE(ElfFile::open(program).functions("probed_function").empty());

  const std::string secret = test::copy_asset(folder, "probed_stripped.debug", "secret");
  ASSERT_EQ(unlink(link.c_str()) | symlink(secret.c_str(), link.c_str()), 0);
  ASSERT_EQ(chmod(secret.c_str(), 0600), 0);
  EXPECT_EQ(ElfFile::open(program).functions("probed_function").size(), 1U);
  ASSERT_EQ(chown(program.c_str(), 12345, 12345), 0);
  EXPECT_TRUE(ElfFile::open(program).functions("probed_function").empty());
}

TEST(ElfFile, EveryUsdtSiteHasItsOwnArgumentsAndSemaphore) {
  for (const std::string name : test::probed_builds) {
    SCOPED_TRACE(name);
    const auto file = ElfFile::open(asset(name));
    const std::string bytes = test::asset_bytes(name);
    std::set<std::string> layouts;
    for (const UsdtSite& site : file.resolve_usdt("probed", "tick")) {
      layouts.insert(site.arguments());
      EXPECT_FALSE(site.semaphore());
      const std::string code = bytes.substr(static_cast<size_t>(site.offset()), 4);
      EXPECT_TRUE(code[0] == '\x90' || code == "\x1f\x20\x03\xd5") << "a site is a nop";
    }
    EXPECT_EQ(layouts.size(), 3U);
    EXPECT_ERROR(file.resolve_usdt("probed", "tock"), not_found, "no USDT probe", "'probed:tick'");
  }
}

TEST(ElfFile, ASemaphoresOffsetIsWhereTheProgramReadsIt) {
  REQUIRE_FEATURE("tools");
  for (const std::string name : test::probed_builds) {
    const auto site = ElfFile::open(asset(name)).resolve_usdt("probed", "guarded").at(0);
    const std::string headers = test::run({"objdump", "-h", "-j", ".probes", asset(name)}).out;
    uint64_t offset = 0;
    // NOLINTNEXTLINE(cert-err34-c)
    ASSERT_EQ(sscanf(strstr(headers.c_str(), " .probes"), "%*s %*x %*x %*x %lx", &offset), 1);
    EXPECT_EQ(site.semaphore(), FileOffset{offset}) << name;
  }
}

TEST(ElfFile, ShortNamesFindLibrariesAndPrograms) {
  for (const char* name : {"c", "libc", "libc.so.6", "pthread", "libpthread.so.0"}) {
    const auto file = ElfFile::open(name);
    EXPECT_TRUE(file.path().ends_with("/libc.so.6")) << file.path();
    EXPECT_TRUE(file.resolve("pthread_create").at(0).version().starts_with("@@GLIBC_"));
    EXPECT_FALSE(file.is_go());
  }
  EXPECT_TRUE(ElfFile::open("bash").path().ends_with("/bash"));
  EXPECT_ERROR(ElfFile::open("libstdc+"), not_found, "no program or library", "'libstdc++'");
  EXPECT_ERROR(ElfFile::open("c", {.pid = 1 << 30}), not_found, "process 1073741824", "pid");
}

TEST(ElfFileLive, WithAPidTheLoadedFileWinsOverItsReplacement) {
  const test::ScratchFolder folder;
  const std::string path = test::copy_asset(folder, "probed_static", "app");
  const test::ProbedProgram program{path};
  ASSERT_EQ(rename(test::copy_asset(folder, "probed_pie", "new").c_str(), path.c_str()), 0);
  const auto file = ElfFile::open(path, {.pid = program.pid()});
  EXPECT_EQ(only_offset(file, "probed_function"), program.offset_of(program.function));
  EXPECT_EQ(ElfFile::open(file.pinned_path()).build_id(),
            ElfFile::open(asset("probed_static")).build_id());
}

TEST(ElfFile, GoProgramsAreRecognised) {
  REQUIRE_FEATURE("tools");
  EXPECT_TRUE(ElfFile::open("/usr/bin/gofmt").is_go());
}

TEST(ElfFile, WhatIsNotAProgramIsRefused) {
  const test::ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  EXPECT_ERROR(ElfFile::open(folder / "fifo"), invalid_argument, "not a regular file");
  EXPECT_ERROR(ElfFile::open("/dev/zero"), invalid_argument, "not a regular file");
  EXPECT_ERROR(ElfFile::open(folder / "none"), not_found, "cannot open");
  EXPECT_ERROR(ElfFile::open(folder.write("empty", "")), invalid_argument, "not an ELF file");
  EXPECT_ERROR(ElfFile::open(folder.write("script", "#!/bin/sh\n")), invalid_argument, "not an ELF",
               "interpreter");
  const std::string bytes = test::asset_bytes("probed_pie");
  EXPECT_ERROR(ElfFile::open(folder.write("half", bytes.substr(0, bytes.size() / 2))),
               invalid_argument, "cut short");
}

TEST(ElfFile, RandomDamageGivesAnswersOrErrors) {
  const test::ScratchFolder folder;
  const std::string original = test::asset_bytes("probed_mini");
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases on every run
  int answers = 0;
  int errors = 0;
  for (int round = 0; round < 300; ++round) {
    // The headers and tables are at the two ends.
    std::string bytes = original;
    for (int i = 0; i < 20; ++i) {
      const size_t distance = random() % 3000;
      bytes[i % 2 == 0 ? distance : bytes.size() - 1 - distance] = static_cast<char>(random());
    }
    try {
      const auto file = ElfFile::open(folder.write("damaged", bytes));
      answers += file.functions().size() + file.usdt_sites().size() > 0 ? 1 : 0;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::invalid_argument) << error.what();
      ++errors;
    }
  }
  EXPECT_GT(answers, 30);
  EXPECT_GT(errors, 30);
}

TEST(KernelSymbols, AFunctionEndsAtTheNextSymbolOrWithItsModule) {
  const test::ScratchFolder proc;
  proc.write("kallsyms",
             "0000000000000000 A fixed_percpu_data\n"
             "ffffffff81000000 T _stext\n"
             "ffffffff81000000 T startup\n"
             "ffffffff81000100 t __pfx_show\n"
             "ffffffff81000110 t show\n"
             "ffffffff81000200 t show\n"
             "ffffffff81000300 T _etext\n"
             "ffffffff82000000 D jiffies\n"
             "ffffffffc0001100 t disk_write\t[disk]\n"
             "ffffffffc0001000 t disk_read\t[disk]\n"
             "ffffffffc0800000 t bpf_prog_12_on_tick\t[bpf]\n");
  proc.write("modules", "disk 4096 0 - Live 0xffffffffc0001000\n");
  const KernelSymbols kernel{proc.path()};
  const auto name_at = [&](uint64_t address) {
    const auto symbol = kernel.function_at(address);
    return symbol ? symbol->module() + ":" + symbol->name() : "none";
  };
  EXPECT_EQ(name_at(0xffffffff81000010), ":startup");
  EXPECT_EQ(name_at(0xffffffff810002ff), ":show");
  EXPECT_EQ(name_at(0xffffffff81000300), "none");
  EXPECT_EQ(name_at(0xffffffffc00010ff), "disk:disk_read");
  EXPECT_EQ(name_at(0xffffffffc0001fff), "disk:disk_write");
  EXPECT_EQ(name_at(0xffffffffc0002000), "none");
  EXPECT_EQ(name_at(0xffffffffc0800040), "bpf:bpf_prog_12_on_tick");
  EXPECT_EQ(name_at(0x1000), "none");
  EXPECT_EQ(kernel.functions("*show").size(), 2U);
  EXPECT_EQ(kernel.find("jiffies").at(0).address(), 0xffffffff82000000);
  EXPECT_FALSE(kernel.find("jiffies").at(0).is_function());
  EXPECT_ERROR(KernelSymbols{proc / "none"}.find("x"), not_found, "kallsyms", "CONFIG_KALLSYMS");
}

TEST(KernelSymbols, HiddenAddressesLeaveTheNames) {
  const test::ScratchFolder proc;
  proc.write("kallsyms", "0000000000000000 T _stext\n0000000000000000 T vfs_read\n");
  const KernelSymbols kernel{proc.path()};
  EXPECT_TRUE(kernel.addresses_hidden());
  EXPECT_EQ(kernel.find("vfs_read").at(0).address(), std::nullopt);
  EXPECT_FALSE(kernel.function_at(0));
}

}  // namespace
}  // namespace perfhook::symbols
