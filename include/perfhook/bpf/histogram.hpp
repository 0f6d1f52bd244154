#pragma once

#include <perfhook/bpf/value.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace perfhook::bpf {

/// The values that perfhook_record() took for one key. Count, sum and maximum are exact. Each value
/// up to 32 has its own bucket; above that, each power of two is split into 16.
///
///     print(histogram.count(), histogram.percentile(99).value());
class Histogram {
 public:
  /// Both edges belong to the bucket.
  struct Bucket {
    uint64_t lowest = 0;
    uint64_t highest = 0;
    uint64_t count = 0;

    bool operator==(const Bucket&) const = default;
  };

  Histogram() = default;
  /// Buckets with the same edges are added up.
  Histogram(std::vector<Bucket> buckets, uint64_t sum, uint64_t max);

  [[nodiscard]] uint64_t count() const noexcept;
  /// The sum of the values, modulo 2^64.
  [[nodiscard]] uint64_t sum() const noexcept { return sum_; }
  /// The largest value. Empty if there are no values.
  [[nodiscard]] std::optional<uint64_t> max() const noexcept;
  /// The least value that `percent` of all do not exceed, within 3.2%. Empty if there are no
  /// values. Throws outside 0 to 100.
  [[nodiscard]] std::optional<uint64_t> percentile(double percent) const;

  /// The buckets that hold a value, in rising order.
  [[nodiscard]] const std::vector<Bucket>& buckets() const noexcept { return buckets_; }
  /// Wider buckets, for drawing: 0, 1, 2, 3 to 4, 5 to 8 and so on, from the first that holds a
  /// value to the last, with the empty ones between them.
  [[nodiscard]] std::vector<Bucket> powers_of_two() const;

  /// `{count, sum, p50, p90, p99, max, buckets: [{le, count}]}`, with powers_of_two() as buckets.
  [[nodiscard]] Value to_value() const;

  Histogram& operator+=(const Histogram& other);
  bool operator==(const Histogram&) const = default;

 private:
  std::vector<Bucket> buckets_;
  uint64_t sum_ = 0;
  uint64_t max_ = 0;
};

}  // namespace perfhook::bpf
