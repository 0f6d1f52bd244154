#include <perfhook/loss.hpp>

#include <algorithm>

namespace perfhook {
namespace {

size_t position(Loss::Kind kind) { return static_cast<size_t>(kind); }

}  // namespace

Loss::Entry Loss::get(Kind kind) const noexcept {
  const uint64_t count = counts_[position(kind)];
  return count > 0 || is_exact(kind) ? Entry{count} : std::nullopt;
}

bool Loss::is_exact(Kind kind) const noexcept { return (unmeasured_ >> position(kind) & 1U) == 0; }

Loss& Loss::add(Kind kind, Entry count) noexcept {
  if (count) {
    counts_[position(kind)] += *count;
  } else {
    unmeasured_ |= 1U << position(kind);
  }
  return *this;
}

Loss& Loss::operator+=(const Loss& other) noexcept {
  for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  unmeasured_ |= other.unmeasured_;
  return *this;
}

Loss Loss::operator-(const Loss& earlier) const noexcept {
  Loss since = *this;
  for (size_t i = 0; i < counts_.size(); ++i) {
    since.counts_[i] -= std::min(counts_[i], earlier.counts_[i]);
  }
  return since;
}

}  // namespace perfhook
