#pragma once

#include <perfhook/symbols/elf_file.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bpf/probe/probe_attachment.hpp"
#include "bpf/uprobe/inherited_traps.hpp"
#include "sys/uprobe_definitions.hpp"

namespace perfhook::bpf::detail {

/// A place for a probe in a file.
struct UserSite {
  uint64_t offset = 0;
  /// The file offset of a USDT semaphore, or 0.
  uint64_t semaphore = 0;
  std::optional<uint64_t> cookie;
};

/// A program or library that is about to be probed for a target.
struct UserFile {
  std::shared_ptr<const symbols::ElfFile> elf;
  /// For messages: "'parse' in '/bin/app'".
  std::string hook;
  const TargetProcesses* processes = nullptr;
  /// Whether the target has run since the attach.
  bool is_late = false;
  /// Those that the attachment has so far.
  const Sites* sites = nullptr;
};

/// The probes in one file, all put there in one way. It outlives the attachments that use it.
class Planting {
 public:
  enum class Way {
    in_target,         ///< No process outside the target gets a trap.
    partly_in_target,  ///< That holds for the kernel's return probes, which may miss some tasks.
    one_link,          ///< Every process gets the traps, and one link holds many.
    apart,             ///< The same with an event for each, for older kernels.
  };
  enum class Probe { instruction, kernels_return };
  /// Whether it would harm a process outside the target to get this trap.
  enum class Risk { none, harms_others };

  struct Needs {
    size_t sites = 0;
    bool may_harm_others = false;
    /// For a program that cannot be given to one link with many probes.
    bool single_links = false;
    /// How many functions the sites belong to.
    size_t functions = 1;
  };

  /// Calls `attach` with each way that may work, the gentlest first, until it does not throw.
  static std::unique_ptr<Planting> make(const UserFile& file, const Needs& needs,
                                        const std::function<void(Planting&)>& attach);
  Planting(UserFile file, Way way, std::shared_ptr<sys::UprobeDefinitions> definitions,
           bool can_group);
  Planting(const Planting&) = delete;
  Planting& operator=(const Planting&) = delete;
  ~Planting();

  /// What a program must have been loaded for.
  [[nodiscard]] uint32_t attach_type() const noexcept;
  /// Whether a trap with Risk::harms_others stays in the target.
  [[nodiscard]] bool spares_others() const noexcept;
  /// Whether connect() heeds the risk.
  [[nodiscard]] bool treats_risks_apart() const noexcept { return way_ == Way::partly_in_target; }
  Links connect(int program, std::span<const UserSite> sites, Probe probe, Risk risk = Risk::none);
  /// The same, for a ProbeAttachment.
  [[nodiscard]] Wiring wiring(std::vector<UserSite> sites, Probe probe, Risk risk = Risk::none);

  /// The attachment's sites, to which those of these probes are added. They count only once this
  /// way has worked.
  [[nodiscard]] Sites& named_sites() noexcept { return named_sites_; }
  /// Takes over an attachment that uses these probes. The last is detached first.
  void adopt(Attachment part) { parts_.push_back(std::move(part)); }
  [[nodiscard]] std::span<Attachment> parts() noexcept { return parts_; }
  void note(std::string sentence) { notes_.push_back(std::move(sentence)); }
  [[nodiscard]] const std::vector<std::string>& notes() const noexcept { return notes_; }
  /// Says that hits may be missed without a count of them.
  void admit_unknown_loss() noexcept { has_unknown_loss_ = true; }
  [[nodiscard]] bool has_unknown_loss() const noexcept { return has_unknown_loss_; }
  /// False if the traps do not depend on a task's events. Else it renews those of this process.
  bool restore(int pid);

 private:
  Links link_all(int program, std::span<const UserSite> sites, Probe probe) const;
  Links link_each(int program, std::span<const UserSite> sites, Probe probe, int tid) const;
  Links link_defined(int program, std::span<const UserSite> sites, Probe probe, bool in_target);

  UserFile file_;
  Way way_;
  /// Whether one definition in tracefs stands for many places.
  bool can_group_;
  Sites named_sites_;
  std::vector<std::string> notes_;
  bool has_unknown_loss_ = false;
  // Each of these is released before the one above it.
  std::shared_ptr<sys::UprobeDefinitions> definitions_;
  std::optional<InheritedTraps> inherited_;
  std::vector<Attachment> parts_;
};

}  // namespace perfhook::bpf::detail
