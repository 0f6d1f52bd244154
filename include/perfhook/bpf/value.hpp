#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace perfhook::bpf {

/// A decoded key, value or record: a tree with the shapes of JSON, exact to 64 bits. Text holds the
/// bytes that were found, which need not be UTF-8.
///
///     Value key = Value::Record{{"pid", 42}, {"comm", "app"}};
///     key.at("pid").as_unsigned();
class Value {
 public:
  enum class Kind { null, boolean, signed_integer, unsigned_integer, real, text, list, record };
  struct Field;
  using List = std::vector<Value>;
  /// Fields keep their order.
  using Record = std::vector<Field>;

  Value() noexcept;
  // NOLINTBEGIN(google-explicit-constructor): a tree is written as a literal
  template <std::integral Integer>
  Value(Integer number) noexcept : Value() {
    if constexpr (std::same_as<Integer, bool>) {
      data_.emplace<bool>(number);
    } else if constexpr (std::signed_integral<Integer>) {
      data_.emplace<int64_t>(number);
    } else {
      data_.emplace<uint64_t>(number);
    }
  }
  Value(double number) noexcept;
  Value(std::string text) noexcept;
  Value(std::string_view text);
  Value(const char* text);
  Value(List items) noexcept;
  Value(Record fields) noexcept;
  /// Null if empty.
  template <class T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}
  // NOLINTEND(google-explicit-constructor)

  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  [[nodiscard]] Kind kind() const noexcept { return static_cast<Kind>(data_.index()); }
  [[nodiscard]] bool is_null() const noexcept { return kind() == Kind::null; }
  [[nodiscard]] bool is_number() const noexcept;

  /// Each throws if the value is of another kind. Integers convert where they fit.
  [[nodiscard]] bool as_bool() const;
  [[nodiscard]] int64_t as_signed() const;
  [[nodiscard]] uint64_t as_unsigned() const;
  [[nodiscard]] double as_double() const;
  [[nodiscard]] const std::string& as_text() const;
  [[nodiscard]] const List& items() const;
  [[nodiscard]] const Record& fields() const;

  /// A field of a record. Null unless this is a record with that field.
  [[nodiscard]] const Value* find(std::string_view field) const noexcept;
  /// A field of a record. Throws unless this is a record with that field.
  [[nodiscard]] const Value& at(std::string_view field) const;

  /// One line, as `{pid: 42, comm: 'app'}`, with control characters escaped.
  [[nodiscard]] std::string to_string() const;

  /// Adds numbers, lists item by item and records field by field. Booleans are or-ed. An empty text
  /// yields to the other. What has no sum, such as two different texts, becomes null and stays so.
  Value& operator+=(const Value& other);
  /// Subtracts numbers, lists item by item and records field by field. A number that fell gives a
  /// negative one. All else stays as it is.
  Value& operator-=(const Value& earlier);

  /// A total order. Integers compare by value, whether signed or not.
  std::weak_ordering operator<=>(const Value& other) const;
  bool operator==(const Value& other) const { return std::is_eq(*this <=> other); }

 private:
  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, List, Record> data_;
};

struct Value::Field {
  std::string name;
  Value value;
};

/// One decoded entry of a map or an aggregate.
struct Row {
  Value key;
  Value value;

  bool operator==(const Row&) const = default;
};

/// Sorts by key, and adds up the rows whose keys are equal.
[[nodiscard]] std::vector<Row> merge_rows(std::vector<Row> rows);

/// What changed between two results of merge_rows() or RawMap::rows(). A new key counts in full;
/// keys that stayed the same or vanished are left out.
[[nodiscard]] std::vector<Row> subtract_rows(const std::vector<Row>& now,
                                             const std::vector<Row>& earlier);

}  // namespace perfhook::bpf
