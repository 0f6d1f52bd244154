#pragma once

#include <cstddef>
#include <cstring>
#include <iterator>

namespace perfhook {

/// A read-only array inside a record. It borrows the record's bytes, which need no alignment, so
/// its elements come by value.
template <class T>
class Packed {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using difference_type = std::ptrdiff_t;
    using value_type = T;
    using reference = T;
    using pointer = void;

    Iterator() = default;
    T operator*() const noexcept { return array_[index_]; }
    Iterator& operator++() noexcept {
      ++index_;
      return *this;
    }
    Iterator operator++(int) noexcept { return {array_, index_++}; }
    bool operator==(const Iterator& other) const noexcept { return index_ == other.index_; }

   private:
    friend Packed;
    Iterator(Packed array, size_t index) noexcept : array_(array), index_(index) {}

    Packed array_;
    size_t index_ = 0;
  };

  Packed() = default;
  /// `size` elements, which start `stride` bytes apart.
  Packed(const std::byte* first, size_t size, size_t stride = sizeof(T)) noexcept
      : first_(first), size_(size), stride_(stride) {}

  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] T operator[](size_t index) const noexcept {
    T element;
    std::memcpy(&element, first_ + index * stride_, sizeof element);
    return element;
  }
  [[nodiscard]] Iterator begin() const noexcept { return {*this, 0}; }
  [[nodiscard]] Iterator end() const noexcept { return {*this, size_}; }

 private:
  const std::byte* first_ = nullptr;
  size_t size_ = 0;
  size_t stride_ = sizeof(T);
};

}  // namespace perfhook
