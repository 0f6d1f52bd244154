#include "event/generic.hpp"

#include <perfhook/error.hpp>

#include <strings.h>

#include <array>
#include <span>

#include "base/text.hpp"

namespace perfhook::detail {
namespace {

using events::Cache;
using events::CacheOperation;
using events::CacheResult;

struct GenericNames {
  std::string_view name;
  std::string_view alias;
};

// In each table a row's index is the kernel's number for it, which is ABI.
constexpr std::array<GenericNames, 10> hardware_names{{
    {"cycles", "cpu-cycles"},
    {"instructions"},
    {"cache-references"},
    {"cache-misses"},
    {"branches", "branch-instructions"},
    {"branch-misses"},
    {"bus-cycles"},
    {"stalled-cycles-frontend", "idle-cycles-frontend"},
    {"stalled-cycles-backend", "idle-cycles-backend"},
    {"ref-cycles"},
}};

constexpr std::array<GenericNames, 12> software_names{{
    {"cpu-clock"},
    {"task-clock"},
    {"page-faults", "faults"},
    {"context-switches", "cs"},
    {"cpu-migrations", "migrations"},
    {"minor-faults"},
    {"major-faults"},
    {"alignment-faults"},
    {"emulation-faults"},
    {"dummy"},
    {"bpf-output"},
    {"cgroup-switches"},
}};

// A row has the spellings of one word of a triple. Names are printed with the first.
constexpr std::array<std::string_view, 7> cache_words{"L1-dcache l1-d l1d L1-data",
                                                      "L1-icache l1-i l1i L1-instruction",
                                                      "LLC L2",
                                                      "dTLB d-tlb Data-TLB",
                                                      "iTLB i-tlb Instruction-TLB",
                                                      "branch bpu btb bpc",
                                                      "node"};
constexpr std::array<std::string_view, 3> operation_words{
    "load loads read", "store stores write",
    "prefetch prefetches speculative-read speculative-load"};
constexpr std::array<std::string_view, 2> result_words{"refs Reference ops access", "misses miss"};

// Takes a word and the dash after it from the front of `text`, and gives its row.
template <class Word>
std::optional<Word> take_cache_word(std::string_view& text,
                                    std::span<const std::string_view> rows) {
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const std::string_view word : split(rows[row], ' ')) {
      if (text.size() < word.size()) continue;
      if (::strncasecmp(text.data(), word.data(), word.size()) != 0) continue;
      const std::string_view rest = text.substr(word.size());
      if (!rest.empty() && (rest[0] != '-' || rest.size() == 1)) continue;
      text = rest.substr(rest.empty() ? 0 : 1);
      return static_cast<Word>(row);
    }
  }
  return std::nullopt;
}

std::string_view first_spelling(std::string_view row) { return row.substr(0, row.find(' ')); }

bool cache_has_operation(Cache which, CacheOperation operation) {
  if (which == Cache::instruction_tlb || which == Cache::branch) {
    return operation == CacheOperation::load;
  }
  return which != Cache::l1_instruction || operation != CacheOperation::store;
}

std::optional<GenericEvent> find_cache_event(std::string_view name) {
  const auto which = take_cache_word<Cache>(name, cache_words);
  if (!which) return std::nullopt;
  auto operation = take_cache_word<CacheOperation>(name, operation_words);
  const auto result = take_cache_word<CacheResult>(name, result_words);
  if (!operation) operation = take_cache_word<CacheOperation>(name, operation_words);
  if (!name.empty()) return std::nullopt;
  return cache_event(*which, operation.value_or(CacheOperation::load),
                     result.value_or(CacheResult::access));
}

std::optional<GenericEvent> find_raw_event(std::string_view name) {
  if (!name.starts_with('r')) return std::nullopt;
  const auto config = parse_number<uint64_t>(name.substr(name.starts_with("r0x") ? 3 : 1), 16);
  if (!config) return std::nullopt;
  return GenericEvent{EventKind::raw, *config};
}

std::optional<GenericEvent> find_named_event(std::string_view name, EventKind kind,
                                             std::span<const GenericNames> rows) {
  for (size_t config = 0; config < rows.size() && !name.empty(); ++config) {
    const GenericNames& row = rows[config];
    if (name == row.name || name == row.alias) {
      return GenericEvent{kind, config, std::string(row.name), row.alias};
    }
  }
  return std::nullopt;
}

}  // namespace

GenericEvent cache_event(Cache which, CacheOperation operation, CacheResult result) {
  const std::string_view cache = first_spelling(cache_words.at(static_cast<size_t>(which)));
  const std::string_view verb = first_spelling(operation_words.at(static_cast<size_t>(operation)));
  const std::string_view plural = operation == CacheOperation::prefetch ? "es" : "s";
  std::string name =
      formatted("{}-{}{}", cache, verb, result == CacheResult::miss ? "-misses" : plural);
  if (!cache_has_operation(which, operation)) {
    throw Error(
        ErrorKind::invalid_argument,
        formatted("there is no event {}: that cache sees no {}{}", quote(name), verb, plural),
        formatted("use '{}-loads' or '{}-load-misses'", cache, cache));
  }
  const uint64_t config = static_cast<uint64_t>(which) | static_cast<uint64_t>(operation) << 8 |
                          static_cast<uint64_t>(result) << 16;
  return {EventKind::cache, config, std::move(name)};
}

std::vector<GenericEvent> generic_events() {
  std::vector<GenericEvent> all;
  for (const GenericNames& row : hardware_names) all.push_back(*find_generic(row.name));
  for (const GenericNames& row : software_names) all.push_back(*find_generic(row.name));
  for (size_t row = 0; row < cache_words.size(); ++row) {
    const auto which = static_cast<Cache>(row);
    for (const auto operation :
         {CacheOperation::load, CacheOperation::store, CacheOperation::prefetch}) {
      if (!cache_has_operation(which, operation)) continue;
      all.push_back(cache_event(which, operation, CacheResult::access));
      all.push_back(cache_event(which, operation, CacheResult::miss));
    }
  }
  return all;
}

std::optional<GenericEvent> find_generic(std::string_view name) {
  if (auto event = find_named_event(name, EventKind::hardware, hardware_names)) return event;
  if (auto event = find_named_event(name, EventKind::software, software_names)) return event;
  if (auto event = find_raw_event(name)) return event;
  return find_cache_event(name);
}

std::string_view software_name(uint64_t config) {
  return config < software_names.size() ? software_names.at(config).name : std::string_view{};
}

std::string_view generic_unit(std::string_view name) {
  return name.ends_with("-clock") ? "ns" : "";
}

}  // namespace perfhook::detail
