#include <linux/perf_event.h>
#include <perfhook/record.hpp>

#include <array>
#include <cstring>

#include "fuzz/parser.hpp"
#include "sampling/record_bytes.hpp"
#include "support/made_elf.hpp"

namespace perfhook::fuzz {
namespace {

using LayoutWords = std::array<uint64_t, 6>;

// Reads all that a record hands out, so that a sanitizer sees any byte beyond it.
void look_at_all_of(const Record& record) {
  const std::string_view all = test::as_text(record.bytes());
  const auto inside = [&](std::string_view part) {
    require(part.empty() || (part.begin() >= all.begin() && part.end() <= all.end()),
            "what a record hands out lies within it");
  };
  if (const auto mapped = record.mmap()) {
    inside(mapped->path());
    inside(test::as_text(mapped->build_id()));
    require(!mapped->inode() || mapped->build_id().empty(), "a mapping has one identity");
    test::bytes_of(mapped->offset(), mapped->flags(), mapped->device());
  }
  if (const auto comm = record.comm()) inside(comm->name());
  if (const auto fork = record.fork()) test::bytes_of(fork->parent_tid());
  if (const auto lost = record.lost()) test::bytes_of(lost->count());
  if (const auto turn = record.context_switch()) test::bytes_of(turn->other_tid());
  const Sample* sample = record.sample();
  if (sample == nullptr) return;
  inside(test::as_text(sample->raw()));
  inside(test::as_text(sample->user_stack()));
  size_t words = 3 * std::vector(sample->branches().begin(), sample->branches().end()).size();
  for (const auto& list : {sample->values(), sample->kernel_frames(), sample->user_frames()}) {
    words += test::numbers(list).size();
  }
  for (unsigned number = 0; number <= 64; ++number) words += sample->user_register(number) ? 1 : 0;
  require(words * sizeof(uint64_t) < all.size(), "a sample's lists fit within it");
}

// Six words of layout, and then records.
bool read_records(std::string_view input) {
  LayoutWords words{};
  if (input.size() <= sizeof words) return false;
  std::memcpy(words.data(), input.data(), sizeof words);
  const RecordLayout layout{words[0], words[1], words[2], words[3], words[4], 0, words[5] != 0};
  for (auto rest = as_bytes(input).subspan(sizeof words); !rest.empty();) {
    const Record record = Record::parse(rest, layout);
    require(!record.bytes().empty() && record.bytes().size() <= rest.size(), "a record fits");
    look_at_all_of(record);
    rest = rest.subspan(record.bytes().size());
  }
  return true;
}

Seeds record_seeds() {
  using test::RecordBytes;
  const auto seed = [](const LayoutWords& layout, const RecordBytes& record) {
    return test::bytes_of(layout).append(test::as_text(record.bytes()));
  };
  const auto sample = [] { return RecordBytes{PERF_RECORD_SAMPLE}; };
  const LayoutWords with_trailer{PERF_SAMPLE_TID | PERF_SAMPLE_TIME, 0, 0, 0, 0, 1};
  return {
      seed({PERF_SAMPLE_IP | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN, PERF_FORMAT_GROUP},
           sample().words({1, 2, 10, 20, 4, PERF_CONTEXT_KERNEL, 5, PERF_CONTEXT_USER, 6})),
      seed({PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK}, sample().ints({4, 7}).words({1, 2, 3, 4})),
      seed({PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER, 0, 0, 0b101},
           sample().words({2, 10, 20, 16, 1, 2, 8})),
      seed(with_trailer, RecordBytes{PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID}
                             .words({1, 2, 3, 4, 20, 5, 6, 7})
                             .name("/bin/sh")
                             .words({1, 2})),
      seed({}, RecordBytes{PERF_RECORD_COMM}.ints({1, 2}).name("sh")),
      seed(with_trailer, RecordBytes{PERF_RECORD_FORK}.words({1, 2, 3, 4, 5})),
      seed({}, RecordBytes{PERF_RECORD_LOST}.words({1, 2}))};
}

const Listed records{{"records", read_records, record_seeds}};

}  // namespace
}  // namespace perfhook::fuzz
