#include <perfhook/profile/builder.hpp>

#include <algorithm>
#include <map>
#include <utility>

#include "base/handle.hpp"
#include "profile/model/frame_table.hpp"

namespace perfhook::profile {

struct ProfileBuilder::Impl {
  struct Path {
    std::string comm;
    /// As `table` numbers them.
    std::vector<uint32_t> locations;
    std::optional<std::string> mark;
    bool cut = false;

    auto operator<=>(const Path&) const = default;
  };

  void add(Path path, const Stack& stack) {
    Stack& sum = paths[std::move(path)];
    sum.samples += stack.samples;
    sum.weight += stack.weight;
    sum.with.resize(std::max(sum.with.size(), stack.with.size()));
    for (size_t i = 0; i < stack.with.size(); ++i) sum.with[i] += stack.with[i];
  }

  detail::FrameTable table;
  std::map<Path, Stack> paths;
};

ProfileBuilder::ProfileBuilder() : impl_(std::make_unique<Impl>()) {}
ProfileBuilder::ProfileBuilder(ProfileBuilder&& other) noexcept = default;
ProfileBuilder& ProfileBuilder::operator=(ProfileBuilder&& other) noexcept = default;
ProfileBuilder::~ProfileBuilder() = default;

ProfileBuilder::Impl& ProfileBuilder::impl() const {
  return *perfhook::detail::unless_moved(impl_, "ProfileBuilder");
}

void ProfileBuilder::add(const Stack& stack, std::span<const symbols::Location> locations) {
  impl().add({stack.comm, impl().table.number(locations), std::nullopt, stack.cut}, stack);
}

void ProfileBuilder::add(const Stack& stack, std::string_view mark) {
  impl().add({stack.comm, {}, std::string(mark), stack.cut}, stack);
}

void ProfileBuilder::move_into(Profile& profile, const Symbolize& symbolize) {
  // All is named first, so that nothing has been taken out if that fails.
  impl().table.resolve({}, symbolize);
  auto [table, paths] = std::exchange(impl(), {});
  std::vector<Stack> stacks;
  std::map<std::string, uint32_t> marks;
  // Each path is freed as its stack is made, so that a deep profile is not held twice.
  for (; !paths.empty(); paths.erase(paths.begin())) {
    const Impl::Path& path = paths.begin()->first;
    Stack& stack = stacks.emplace_back(std::move(paths.begin()->second));
    stack.comm = path.comm;
    stack.cut = path.cut;
    stack.frames = table.resolve(path.locations, symbolize);
    if (!path.mark) continue;
    const auto [mark, is_new] = marks.try_emplace(*path.mark, table.frames.size());
    if (is_new) table.frames.push_back({.name = *path.mark, .kind = FrameKind::mark});
    stack.frames.push_back(mark->second);
  }
  profile.frames = std::move(table.frames);
  profile.stacks = std::move(stacks);
}

}  // namespace perfhook::profile
