#include "measure/values/hit_keys.hpp"

#include <perfhook/error.hpp>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/text.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::quote;

constexpr uint32_t key_word_bytes = sizeof(uint64_t);
constexpr std::string_view field_prefix = "field.";
constexpr std::string_view stack_key = "stack";
constexpr uint32_t stack_id_words = sizeof(StackId) / key_word_bytes;

std::vector<TaskField> task_fields_among(const std::vector<std::string>& names) {
  std::vector<TaskField> fields;
  for (const std::string& name : names) {
    if (std::count(names.begin(), names.end(), name) > 1) {
      throw Error(ErrorKind::invalid_argument, formatted("the key {} is named twice", quote(name)),
                  "name each key once");
    }
    if (const auto field = find_task_field(name)) fields.push_back(*field);
  }
  return fields;
}

uint32_t task_words_in_use(const TaskKeys& task) {
  const auto words = [&](TaskField field, size_t offset, uint32_t bits) {
    return task.has(field) ? bits << offset / key_word_bytes : 0;
  };
  return words(TaskField::cgroup, offsetof(perfhook_task_key, cgroup), 1) |
         words(TaskField::pid, offsetof(perfhook_task_key, pid), 1) |
         words(TaskField::tid, offsetof(perfhook_task_key, tid), 1) |
         words(TaskField::cpu, offsetof(perfhook_task_key, cpu), 1) |
         words(TaskField::comm, offsetof(perfhook_task_key, comm), 3);
}

std::vector<HookValue> values_on_offer(const Hook& hook, const Target& target,
                                       HitKeys::Of subject) {
  if (subject == HitKeys::Of::hit) return values_of(hook, target);
  std::vector<HookValue> values = values_of(hook.on_entry(), target);
  for (HookValue& result : values_of(hook.on_return(), target)) {
    result.flags |= PERFHOOK_PART_RESULT;
    values.push_back(std::move(result));
  }
  return values;
}

Error unknown_hit_key(const std::string& name, const Hook& hook,
                      const std::vector<HookValue>& offered, HitKeys::Of subject) {
  std::vector<std::string> known{"pid", "tid", "cpu", "comm", "cgroup"};
  if (subject == HitKeys::Of::hit) known.emplace_back(stack_key);
  for (const HookValue& value : offered) {
    const std::string plain = value.name.substr(value.name.find('.') + 1);
    const bool needs_prefix =
        find_task_field(plain) || plain == stack_key || name.starts_with(field_prefix);
    known.push_back(needs_prefix ? value.name : plain);
  }
  const std::string all = "its keys are " + perfhook::detail::join(known);
  const Hook::Kind kind = hook.kind();
  const bool is_half_of_call =
      subject == HitKeys::Of::hit &&
      (kind == Hook::Kind::kprobe || kind == Hook::Kind::uprobe || kind == Hook::Kind::syscall);
  const bool is_argument = name.starts_with("arg") && name.find_first_of("0123456789") == 3;
  std::string hint = is_argument ? all : suggest(name, known, all);
  const auto is_first_argument = [](const HookValue& value) { return value.name == "arg0"; };
  if (kind == Hook::Kind::uprobe && is_argument && !hook.is_return() &&
      std::none_of(offered.begin(), offered.end(), is_first_argument)) {
    hint = "the arguments of 32-bit code are on its stack, and cannot be keys; " + all;
  } else if (is_half_of_call && name == "retval" && !hook.is_return()) {
    hint = "only the return has it: use " + quote(hook.on_return().to_string());
  } else if (is_half_of_call && is_argument && hook.is_return()) {
    hint = "only the entry has arguments: use " + quote(hook.on_entry().to_string());
  }
  return {ErrorKind::not_found, formatted("{} has no key {}", quote(hook.to_string()), quote(name)),
          hint};
}

const HookValue* find_hook_value(const std::vector<HookValue>& offered, const std::string& name) {
  for (const std::string& spelling : {name, formatted("{}{}", field_prefix, name)}) {
    for (const HookValue& value : offered) {
      if (value.name == spelling) return &value;
    }
  }
  return nullptr;
}

// Arguments and results fill 64 bits, of which the user may know better how many have meaning.
IntegerType stated_integer_type(const std::string& key, const HookValue& value) {
  const std::string type = key.substr(key.find(':') + 1);
  for (const uint32_t bytes : {1, 2, 4, 8}) {
    for (const char sign : {'s', 'u'}) {
      if (type == formatted("{}{}", sign, bytes * 8) && !value.name.starts_with(field_prefix)) {
        return {bytes, sign == 's'};
      }
    }
  }
  throw Error(ErrorKind::invalid_argument,
              formatted("the key {} cannot have that type", quote(key)),
              "argN and retval take s8, s16, s32, s64, u8, u16, u32 or u64, as in 'arg0:s32'");
}

// Both architectures are little-endian.
Value decode_key_integer(const std::byte* data, IntegerType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, data, type.bytes);
  if (!type.is_signed) return bits;
  const uint32_t unused = (64 - type.bytes * 8) % 64;
  return static_cast<int64_t>(bits << unused) >> unused;
}

bool has_length_word(const HookValue& value) {
  return value.is_list && (value.flags & PERFHOOK_PART_LOCATED) != 0;
}

// 0 where it varies. A text in place need not end with a null.
uint32_t fixed_key_bytes(const HookValue& value) {
  if ((value.flags & PERFHOOK_PART_TEXT) != 0)
    return value.total_bytes != 0 ? value.total_bytes + 1 : 0;
  return value.is_list ? value.total_bytes : value.type.bytes;
}

uint32_t key_words_for(uint32_t bytes) { return (bytes + key_word_bytes - 1) / key_word_bytes; }

}  // namespace

HitKeys::HitKeys(const Hook& hook, const Target& target, const std::vector<std::string>& names,
                 Of subject)
    : names_(names), task_(task_fields_among(names)), task_words_(task_words_in_use(task_)) {
  std::optional<std::vector<HookValue>> offered;
  for (const std::string& name : names_) {
    if (find_task_field(name)) continue;
    if (name == stack_key && subject == Of::hit) {
      has_stack_ = true;
      continue;
    }
    if (!offered) offered = values_on_offer(hook, target, subject);
    const std::string untyped = name.substr(0, name.find(':'));
    const HookValue* value =
        find_task_field(untyped) ? nullptr : find_hook_value(*offered, untyped);
    if (value == nullptr) throw unknown_hit_key(name, hook, *offered, subject);
    Part& part = parts_.emplace_back(Part{*value});
    if (untyped != name) part.value.type = stated_integer_type(name, *value);
    part.value.name = name;
  }
  const uint32_t hit_words = has_stack_ ? PERFHOOK_STACK_KEY_WORDS : PERFHOOK_LONG_KEY_WORDS;
  lay_out(subject == Of::hit ? hit_words : PERFHOOK_CALL_KEY_WORDS);
}

// Parts of fixed length get their room first, and the others share the rest.
void HitKeys::lay_out(uint32_t most_words) {
  constexpr uint32_t least_elastic_words = 2;
  constexpr uint32_t longest_fixed_bytes = 128;
  stack_word_ = std::popcount(task_words_);
  words_ = stack_word_ + (has_stack_ ? stack_id_words : 0);
  uint32_t fixed_words = words_;
  uint32_t elastic_parts = 0;
  for (Part& part : parts_) {
    const uint32_t wanted = fixed_key_bytes(part.value);
    part.bytes = wanted <= longest_fixed_bytes ? wanted : 0;
    fixed_words += key_words_for(part.bytes);
    elastic_parts += part.bytes == 0 ? 1 : 0;
  }
  if (parts_.size() > PERFHOOK_MOST_PARTS ||
      fixed_words + elastic_parts * least_elastic_words > most_words) {
    throw Error(
        ErrorKind::invalid_argument,
        formatted("the keys {} are too long together", quote(perfhook::detail::join(names_, ","))),
        formatted("name fewer: there is room for {} bytes, and {} arguments or fields",
                  most_words * key_word_bytes, PERFHOOK_MOST_PARTS));
  }
  for (Part& part : parts_) {
    const uint32_t length_words = has_length_word(part.value) ? 1 : 0;
    if (part.bytes == 0) {
      part.bytes = ((most_words - fixed_words) / elastic_parts - length_words) * key_word_bytes;
      const uint32_t wanted = fixed_key_bytes(part.value);
      if (wanted != 0) part.bytes = std::min(part.bytes, wanted);
    }
    part.word = words_;
    words_ += length_words + key_words_for(part.bytes);
  }
}

void HitKeys::configure(ObjectSpec& spec) const {
  task_.configure(spec);
  spec.set("perfhook_task_words", task_words_).set("perfhook_parts", parts_.size());
  if (has_stack_) spec.set("perfhook_stack_place", stack_word_);
  if (parts_.empty()) return;
  const auto set_each = [&](std::string_view variable, uint32_t (*entry)(const Part&)) {
    Value::List entries(PERFHOOK_MOST_PARTS, 0);
    std::transform(parts_.begin(), parts_.end(), entries.begin(), entry);
    spec.set(variable, Value{std::move(entries)});
  };
  set_each("perfhook_part_flags", [](const Part& part) { return part.value.flags; });
  set_each("perfhook_part_origin", [](const Part& part) { return part.value.origin; });
  set_each("perfhook_part_bytes", [](const Part& part) { return part.bytes; });
  set_each("perfhook_part_word", [](const Part& part) { return part.word; });
}

// A 32-bit value leaves the upper half of its register undefined. Often that half is 0, which makes
// a small negative number look huge.
void HitKeys::look_for_unused_bits(Part& part, uint64_t bits) {
  constexpr size_t most_remembered = 4096;
  constexpr uint32_t lowest_small_negative = 0xff00'0000;
  const auto lower = static_cast<uint32_t>(bits);
  const auto upper = static_cast<uint32_t>(bits >> 32);
  const auto earlier = part.upper_halves.find(lower);
  const bool splits_rows = earlier != part.upper_halves.end() && earlier->second != upper;
  if (part.upper_halves.size() < most_remembered) part.upper_halves.emplace(lower, upper);
  if (!splits_rows && (upper != 0 || lower < lowest_small_negative)) return;
  part.is_doubted = true;
  const std::string& name = part.value.name;
  value_notes_.insert(
      formatted("The type of {} is not known, so all 64 bits of its register are shown. If it has "
                "32, {}. State its type, as in {}.",
                quote(name),
                splits_rows ? "some rows differ only in bits that mean nothing"
                            : formatted("{} may stand for {}", lower, static_cast<int32_t>(lower)),
                quote(name + ":s32")));
}

Value HitKeys::decode_part(Part& part, std::span<const std::byte> key) {
  const HookValue& value = part.value;
  const std::byte* data = &key[size_t{part.word} * key_word_bytes];
  const auto note_cut = [&](size_t bytes) {
    value_notes_.insert(
        formatted("Only the first {} bytes of {} fit in the key, so longer values may share a row.",
                  bytes, quote(value.name)));
  };
  if ((value.flags & PERFHOOK_PART_TEXT) != 0) {
    const auto* start = reinterpret_cast<const char*>(data);
    const std::string_view text{start, ::strnlen(start, part.bytes)};
    if (text.size() + 1 == part.bytes && text.size() != value.total_bytes) note_cut(text.size());
    return text;
  }
  if (!value.type.is_declared && !part.is_doubted)
    look_for_unused_bits(part, read_plain<uint64_t>(data));
  if (!value.is_list) return decode_key_integer(data, value.type);

  uint64_t length = value.total_bytes;
  if (has_length_word(value)) {
    length = read_plain<uint64_t>(data);
    data += key_word_bytes;
  }
  if (length > part.bytes) note_cut(part.bytes);
  Value::List items;
  for (size_t at = 0; at + value.type.bytes <= std::min<uint64_t>(length, part.bytes);
       at += value.type.bytes) {
    items.push_back(decode_key_integer(data + at, value.type));
  }
  return items;
}

Value HitKeys::decode_stack(StackReader& stacks, const StackId& id) {
  const CapturedStack* stack = stacks.find(id);
  if (stack == nullptr) return Value::List{Value{profile::lost_mark}};
  Value::List names;
  if (stack->is_cut()) names.emplace_back(profile::cut_mark);
  const auto symbolize = [&](auto locations) { return stacks.symbolize(locations); };
  for (const uint32_t frame : table_.resolve(table_.number(stack->frames()), symbolize)) {
    names.emplace_back(table_.frames[frame].name);
  }
  return names;
}

Value HitKeys::decode(std::span<const std::byte> key, StackReader* stacks) {
  perfhook_task_key task{};
  const std::byte* next = key.data();
  for (size_t word = 0; word < sizeof task / key_word_bytes; ++word) {
    if ((task_words_ >> word & 1U) == 0) continue;
    std::memcpy(reinterpret_cast<std::byte*>(&task) + word * key_word_bytes, next, key_word_bytes);
    next += key_word_bytes;
  }
  Value::Record record;
  record.reserve(names_.size());
  auto part = parts_.begin();
  for (const std::string& name : names_) {
    if (has_stack_ && name == stack_key) {
      record.push_back({name, decode_stack(*stacks, read_plain<StackId>(next))});
      continue;
    }
    const auto field = find_task_field(name);
    record.push_back({name, field ? task_.decode(*field, task) : decode_part(*part++, key)});
  }
  return record;
}

std::vector<std::string> HitKeys::notes() const {
  std::vector<std::string> notes = task_.notes();
  notes.insert(notes.end(), value_notes_.begin(), value_notes_.end());
  return notes;
}

}  // namespace perfhook::bpf::detail
