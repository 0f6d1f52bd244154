#include "stat/count_source.hpp"

namespace perfhook::cli {
namespace {

class AttributedSource final : public CountSource {
 public:
  AttributedSource(const std::vector<std::vector<Event>>& groups,
                   const bpf::AttributionOptions& options)
      : attribution_(groups, options), has_keys_(!options.by.empty()) {
    for (const std::vector<Event>& group : groups) width_ += group.size();
  }

  std::vector<Tally> drain() override {
    std::vector<Tally> tallies;
    for (const bpf::Share& share : attribution_.drain()) {
      tallies.push_back({share.key().fields(), share.counts()});
    }
    if (tallies.empty() && !has_keys_) tallies.push_back({{}, std::vector<Count>(width_)});
    return tallies;
  }

  void refresh() override { attribution_.refresh(); }
  void stop() override { attribution_.stop(); }
  Loss loss() override { return attribution_.loss(); }
  std::vector<std::string> notes() override { return attribution_.notes(); }

 private:
  bpf::Attribution attribution_;
  bool has_keys_;
  size_t width_ = 0;
};

}  // namespace

std::unique_ptr<CountSource> count_by_crediting(const std::vector<std::vector<Event>>& groups,
                                                const bpf::AttributionOptions& options) {
  return std::make_unique<AttributedSource>(groups, options);
}

}  // namespace perfhook::cli
