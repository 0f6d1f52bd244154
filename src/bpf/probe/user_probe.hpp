#pragma once

#include <perfhook/symbols/elf_file.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bpf/probe/probe_attachment.hpp"

namespace perfhook::bpf::detail {

/// Probes in one program or library, which is what Uprobe and Usdt both come down to.
struct UserProbes {
  struct Site {
    symbols::FileOffset offset{};
    std::optional<symbols::FileOffset> semaphore;
    std::optional<uint64_t> cookie;
  };

  /// Finds the file as the target sees it. `place` is for messages.
  UserProbes(const std::string& file_name, const std::string& place, const Target& target);

  /// Through one link where the kernel allows it.
  void add_to(ProbeAttachment& probes) const;
  /// A link or event for each site.
  [[nodiscard]] Wiring single_wiring() const;

  std::shared_ptr<const symbols::ElfFile> file;
  std::string hook;
  std::vector<Site> sites;
  bool on_return = false;
  /// /proc could not show the target, so the file is the one that this process sees.
  bool is_sought_apart = false;
  /// The one thread in scope, or -1. The kernel can keep a probe to one address space but cannot
  /// follow forks, so for any other scope every process takes the trap, and the gate chooses.
  int tid = -1;
};

}  // namespace perfhook::bpf::detail
