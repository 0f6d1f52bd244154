#include "bpf/probe/user_probe.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "bpf/probe/probe_event.hpp"
#include "sys/bpf_link.hpp"
#include "sys/tasks.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::concat;
using perfhook::detail::quote;

// Each single probe takes a descriptor, and tens of milliseconds to remove.
constexpr size_t most_single_uprobes = 500;

Error uprobe_refusal(int errnum, const UserProbes& probes, const UserProbes::Site& site) {
  constexpr int kernel_enotsupp = 524;
  if (errnum != kernel_enotsupp && errnum != EINVAL && errnum != ENOEXEC && errnum != EIO) {
    return probe_failure(errnum, probes.hook, true);
  }
  return {ErrorKind::not_supported,
          concat("cannot attach to ", probes.hook, ": the kernel refuses a probe at file offset ",
                 perfhook::detail::hex(static_cast<uint64_t>(site.offset))),
          "it cannot step over every instruction or probe every file system: try the next "
          "instruction, or a copy of the file",
          errnum == kernel_enotsupp ? EOPNOTSUPP : errnum};
}

Links link_all_uprobes(int program, const UserProbes& probes) {
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> semaphores;
  std::vector<uint64_t> cookies;
  for (const UserProbes::Site& site : probes.sites) {
    offsets.push_back(static_cast<uint64_t>(site.offset));
    semaphores.push_back(static_cast<uint64_t>(site.semaphore.value_or(symbols::FileOffset{})));
    cookies.push_back(site.cookie.value_or(0));
  }
  sys::Fd link = sys::link_uprobes(program, probes.file->pinned_path(), offsets, semaphores,
                                   cookies, probes.on_return);
  if (!link) throw probe_failure(errno, probes.hook);
  return one_link(std::move(link));
}

Links link_each_uprobe(int program, const UserProbes& probes) {
  const uint32_t type = uprobe_event_type();
  Links links;
  for (const UserProbes::Site& site : probes.sites) {
    const sys::Fd event =
        open_uprobe_event(type, probes.file->pinned_path(), static_cast<uint64_t>(site.offset),
                          static_cast<uint64_t>(site.semaphore.value_or(symbols::FileOffset{})),
                          probes.on_return, probes.tid);
    if (!event) throw uprobe_refusal(errno, probes, site);
    links.push_back(attach_to_event(program, event, site.cookie, probes.hook));
  }
  return links;
}

}  // namespace

UserProbes::UserProbes(const std::string& file_name, const std::string& place,
                       const Target& target) {
  if (target.kind() == Target::Kind::thread) tid = target.id() != 0 ? target.id() : ::gettid();
  symbols::ElfFileOptions options;
  // Before its exec, a process still has the files of the program that launched it.
  if (!target.starts_at_exec()) options.pid = tid > 0 ? tid : target.id();
  if (options.pid != 0 && !sys::proc_shows_our_pid_namespace()) {
    options.pid = 0;
    is_sought_apart = true;
  }
  file = std::make_shared<symbols::ElfFile>(symbols::ElfFile::open(file_name, options));
  hook = concat(quote(place), " in ", quote(file->path()));
}

Wiring UserProbes::single_wiring() const {
  if (sites.size() > most_single_uprobes) {
    throw Error(
        ErrorKind::limit_reached,
        concat(hook, " is ", sites.size(), " places, and this kernel must probe each by itself"),
        concat("narrow it to ", most_single_uprobes, ", or use Linux 6.6 or newer"));
  }
  return {[self = *this](int program) { return link_each_uprobe(program, self); }, 0};
}

void UserProbes::add_to(ProbeAttachment& probes) const {
  for (const std::string& sentence : file->notes()) probes.note(sentence);
  if (is_sought_apart) {
    probes.note(
        "Since /proc belongs to another pid namespace, the target's own files were not "
        "searched, and " +
        quote(file->path()) + " may not be the one that it runs.");
  }
  // One link is removed in a single wait, and needs no CAP_SYS_ADMIN. It cannot name a thread.
  if (tid > 0 && sites.size() == 1 && probes.try_add(single_wiring())) return;
  const Wiring multi{[self = *this](int program) { return link_all_uprobes(program, self); },
                     sys::uprobe_multi_attach_type};
  if (!probes.try_add(multi)) probes.add(single_wiring());
}

}  // namespace perfhook::bpf::detail
