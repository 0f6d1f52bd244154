// Files that a traced process could leave for root to read. A regression here shows as a wrong
// answer, or as a test that never ends.

#include <dwarf.h>
#include <lzma.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <perfhook/symbols.hpp>

#include <array>

#include "support/expect.hpp"
#include "support/made_elf.hpp"
#include "symbols/names.hpp"
#include "symbols/probed_program.hpp"
#include "symbols/source_lines.hpp"

namespace perfhook::symbols {
namespace {

using test::bytes_of;
using test::MadeElf;

class UntrustedFile : public testing::Test {
 protected:
  static constexpr uint64_t function_start = 0x1000;

  /// With one function, "work", and a string table that claims `names_size` bytes.
  static MadeElf with_function(uint64_t names_size = 0) {
    MadeElf elf;
    const uint32_t names = elf.add(".strtab", std::string("\0work\0", 6),
                                   {.sh_type = SHT_STRTAB, .sh_size = names_size});
    const Elf64_Sym work{1, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, function_start, 16};
    elf.add(".symtab", bytes_of(Elf64_Sym{}, work), {.sh_type = SHT_SYMTAB, .sh_link = names});
    return elf;
  }

  /// Adds one unit of DWARF 4 whose code is that of the function.
  static void add_dwarf(MadeElf& elf, const std::string& children = {}) {
    using Byte = uint8_t;
    elf.add(".debug_abbrev",
            bytes_of(std::to_array<Byte>({1, DW_TAG_compile_unit, DW_CHILDREN_yes, DW_AT_low_pc,
                                          DW_FORM_addr, DW_AT_high_pc, DW_FORM_data1, 0, 0, 2,
                                          DW_TAG_namespace, DW_CHILDREN_yes, DW_AT_sibling,
                                          DW_FORM_ref4, 0, 0, 0})));
    const std::string unit =
        bytes_of(uint16_t{4}, uint32_t{0}, Byte{8}, Byte{1}, function_start, Byte{16}) + children +
        '\0';
    elf.add(".debug_info", bytes_of(static_cast<uint32_t>(unit.size())) + unit);
  }

  std::string write_sparse(std::string_view name, const std::string& start, off_t size) {
    std::string path = folder_.write(name, start);
    EXPECT_EQ(truncate(path.c_str(), size), 0);
    return path;
  }

  /// Reports the file as mapped by a process that has gone, and gives a place in it.
  std::vector<Location> map(const std::string& path, uint64_t offset = function_start) {
    constexpr uint64_t base = 0x7000'0000'0000;
    struct stat status {};
    EXPECT_EQ(stat(path.c_str(), &status), 0);
    const uint64_t address = base + offset;
    symbolizer_.on_mmap(++pid_, {base, MadeElf::code_size, 0, path, status.st_dev, status.st_ino},
                        std::chrono::steady_clock::now().time_since_epoch());
    return symbolizer_.locate(pid_, {&address, 1});
  }

  Symbol symbol_in(const std::string& path) { return symbolizer_.symbolize(map(path)).at(0); }
  std::string notes() { return perfhook::detail::join(symbolizer_.notes()); }

  test::ScratchFolder folder_;
  Symbolizer symbolizer_{{.source_lines = true}};
  pid_t pid_ = 5'000'000;
};

TEST_F(UntrustedFile, AHugeSparseProgramKeepsItsNames) {
  EXPECT_EQ(symbol_in(write_sparse("app", with_function().bytes(), off_t{1} << 40)).name(), "work");
}

TEST_F(UntrustedFile, ATableThatIsHugeOrHollowIsNotRead) {
  const std::string huge = write_sparse("huge", with_function(1ULL << 39).bytes(), off_t{1} << 40);
  EXPECT_EQ(symbol_in(huge).miss(), Miss::file_damaged);
  EXPECT_TRUE(test::contains(notes(), "larger than the limit"));

  const std::string hollow = write_sparse("hollow", with_function(500 << 20).bytes(), 1 << 30);
  EXPECT_EQ(symbol_in(hollow).miss(), Miss::file_damaged);
  EXPECT_TRUE(test::contains(notes(), "'.strtab' is mostly holes"));

  const std::string full = with_function(2 << 20).bytes() + std::string(2 << 20, 'x');
  EXPECT_EQ(symbol_in(folder_.write("full", full)).name(), "work");

  std::string many = with_function().bytes();
  many.replace(offsetof(Elf64_Ehdr, e_shnum), 2, bytes_of(uint16_t{65'000}));
  EXPECT_ERROR(ElfFile::open(write_sparse("many", many, 1 << 30)), invalid_argument,
               "table of sections is mostly holes");
}

TEST_F(UntrustedFile, HollowDwarfCostsTheLinesAlone) {
  MadeElf elf = with_function();
  add_dwarf(elf);
  elf.add(".debug_str", "", {.sh_size = 1 << 30});
  EXPECT_EQ(symbol_in(write_sparse("app", elf.bytes(), off_t{1} << 31)).name(), "work");
  EXPECT_TRUE(test::contains(notes(), "'.debug_str' is mostly holes"));
}

TEST_F(UntrustedFile, CompressionBombsAreNotUnpacked) {
  MadeElf dwarf = with_function();
  add_dwarf(dwarf);
  dwarf.add(".debug_str", bytes_of(Elf64_Chdr{ELFCOMPRESS_ZLIB, 0, 1 << 30, 1}),
            {.sh_flags = SHF_COMPRESSED, .sh_addralign = 8});
  EXPECT_EQ(symbol_in(folder_.write("dwarf", dwarf.bytes())).name(), "work");
  EXPECT_TRUE(test::contains(notes(), "its DWARF unpacks to more than 200 times"));

  const auto functions_from_mini = [&](size_t padding) {
    const std::string inner = with_function().bytes() + std::string(padding, '\0');
    std::string packed(4096, '\0');
    size_t size = 0;
    EXPECT_EQ(lzma_easy_buffer_encode(0, LZMA_CHECK_NONE, nullptr,
                                      reinterpret_cast<const uint8_t*>(inner.data()), inner.size(),
                                      reinterpret_cast<uint8_t*>(packed.data()), &size, 4096),
              LZMA_OK);
    MadeElf outer;
    outer.add(".gnu_debugdata", packed.substr(0, size));
    return ElfFile::open(folder_.write("mini", outer.bytes())).functions("work").size();
  };
  EXPECT_EQ(functions_from_mini(1 << 19), 1U);
  EXPECT_EQ(functions_from_mini(1 << 22), 0U);

  EXPECT_ERROR(ElfFile::open(folder_.write("names", with_function().bytes(SHF_COMPRESSED))),
               invalid_argument, "section names are not valid");
}

TEST_F(UntrustedFile, AHollowDebugFileIsNotChecksummed) {
  const auto functions_through_link = [&](size_t size) {
    std::string debug = with_function().bytes();
    write_sparse("app.dbg", debug, static_cast<off_t>(size));
    debug.resize(size);
    const auto sum = crc32_z(0, reinterpret_cast<const Bytef*>(debug.data()), size);
    MadeElf elf;
    elf.add(".gnu_debuglink", "app.dbg" + bytes_of('\0', static_cast<uint32_t>(sum)));
    return ElfFile::open(folder_.write("app", elf.bytes())).functions("work").size();
  };
  EXPECT_EQ(functions_through_link(1 << 19), 1U);
  EXPECT_EQ(functions_through_link(1 << 22), 0U);
}

TEST_F(UntrustedFile, ALinkLeadsToNoDeviceNoKernelFileAndNotOutOfARoot) {
  const std::string outside = folder_.write("outside", "secret");
  folder_.write("root/inside", "public");
  const auto opens = [&](const detail::Root& root, const std::string& in, const std::string& to) {
    unlink((folder_ / "root/link").c_str());
    EXPECT_EQ(symlink(to.c_str(), (folder_ / "root/link").c_str()), 0);
    return root.open(in + "/link", detail::Root::Links::follow).has_value();
  };
  const detail::Root own;
  EXPECT_TRUE(opens(own, folder_ / "root", outside));
  for (const char* target : {"/dev/zero", "/proc/version", "/sys/devices/system/cpu/online"}) {
    EXPECT_FALSE(opens(own, folder_ / "root", target)) << target;
  }
  const detail::Root contained{own.find(folder_ / "root", detail::Root::Links::follow)};
  EXPECT_TRUE(contained.open("/inside", detail::Root::Links::follow));
  EXPECT_FALSE(opens(contained, "", outside));
  EXPECT_FALSE(opens(contained, "", "../outside"));
}

TEST_F(UntrustedFile, APathThatBecameALinkIsNotFollowed) {
  const std::string moved = folder_.write("moved", with_function().bytes());
  ASSERT_EQ(symlink(moved.c_str(), (folder_ / "app").c_str()), 0);
  EXPECT_EQ(symbol_in(folder_ / "app").miss(), Miss::file_missing);
  EXPECT_EQ(symbol_in(moved).name(), "work");
}

TEST_F(UntrustedFile, SharedDwarfLeadsToNoFifo) {
  ASSERT_EQ(mkfifo((folder_ / "fifo").c_str(), 0666), 0);
  const std::string id = "abcd";
  const auto has_dwarf = [&](const std::string& first_link, const std::string& second_section) {
    MadeElf shared;
    add_dwarf(shared);
    shared.add(".note.gnu.build-id", bytes_of(Elf64_Nhdr{4, 4, NT_GNU_BUILD_ID}, "GNU") + id,
               {.sh_type = SHT_NOTE, .sh_addralign = 4});
    shared.add(second_section, folder_ / "fifo" + '\0' + id);
    folder_.write("shared", shared.bytes());
    MadeElf elf;
    add_dwarf(elf);
    elf.add(".gnu_debugaltlink", folder_ / first_link + '\0' + id);
    const detail::ElfImage image{detail::open_regular(folder_.write("app", elf.bytes())).value(),
                                 "app"};
    std::vector<std::string> remarks;
    try {
      return detail::DwarfFile{image, {detail::Root{}, {}, remarks}}.get() != nullptr;
    } catch (const Error& error) {
      EXPECT_TRUE(test::contains(error.what(), "shared DWARF"));
      return false;
    }
  };
  EXPECT_TRUE(has_dwarf("shared", ".comment"));
  EXPECT_FALSE(has_dwarf("fifo", ".comment"));
  EXPECT_FALSE(has_dwarf("shared", ".gnu_debugaltlink"));
  EXPECT_FALSE(has_dwarf("shared", ".zgnu_debugaltlink"));
}

TEST_F(UntrustedFile, DwarfEntriesThatAreTheirParentsSiblingsAreWalkedOnce) {
  constexpr uint32_t first_child = 21;
  std::string children;
  for (uint32_t i = 1; i <= 200; ++i) children += bytes_of(uint8_t{2}, first_child + 5 * i);
  MadeElf elf = with_function();
  add_dwarf(elf, children + std::string(200, '\0'));
  EXPECT_EQ(symbol_in(folder_.write("app", elf.bytes())).name(), "work");
  EXPECT_EQ(notes(), "");
}

TEST_F(UntrustedFile, TruncatingAMappedFileCostsOnlyWhatWasNotYetRead) {
  const Function function =
      ElfFile::open(test::asset("probed_pie")).resolve("probed_function").at(0);
  const auto offset = static_cast<uint64_t>(function.offset());
  for (const off_t size : {0, 4096}) {
    const std::string early = test::copy_asset(folder_, "probed_pie", formatted("a{}", size));
    const auto unread = map(early, offset);
    const ElfFile opened = ElfFile::open(early);
    ASSERT_EQ(truncate(early.c_str(), size), 0);
    EXPECT_EQ(symbolizer_.symbolize(unread).at(0).miss(), Miss::file_missing);
    EXPECT_ERROR(opened.resolve("probed_function"), invalid_argument, "");

    const std::string late = test::copy_asset(folder_, "probed_pie", formatted("b{}", size));
    const auto named = map(late, offset);
    ASSERT_FALSE(symbolizer_.symbolize(named).at(0).source().empty());
    ASSERT_EQ(truncate(late.c_str(), size), 0);
    EXPECT_EQ(symbolizer_.symbolize(named).at(0).name(), "probed_function");
    EXPECT_FALSE(symbolizer_.symbolize(named).at(0).source().empty());
  }
}

TEST(Demangling, ASymbolThatWouldTakeYearsInSilenceStaysMangled) {
  EXPECT_EQ(detail::demangle("_RC1aIC1bFGz_EuE"), "a");
  const std::string lifetimes = "_RC1aIC1bFGzzzzzzzzzz_EuE";
  EXPECT_EQ(detail::demangle(lifetimes), lifetimes);

  EXPECT_EQ(detail::demangle("_Z1fIJicEEvDpOT_"), "f<int, char>(int&&, char&&)");
  std::string pattern = "F1aS_E";  // Each further function type holds the last one twice.
  for (const char last : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    pattern = formatted("F{}S{}_E", pattern, last);
  }
  for (const char second : std::string_view("0123456789")) {
    pattern = formatted("F{}S1{}_E", pattern, second);
  }
  EXPECT_EQ(detail::demangle("_Z1fDp" + pattern), "_Z1fDp" + pattern);
}

}  // namespace
}  // namespace perfhook::symbols
