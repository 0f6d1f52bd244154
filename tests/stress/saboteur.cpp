#include "stress/saboteur.hpp"

#include <linux/bpf.h>
#include <linux/filter.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "sys/failure.hpp"

namespace perfhook::test {
namespace {

std::vector<sock_filter> filter_of_fallible_calls() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const uint32_t spared :
       {SYS_brk,          SYS_mremap,    SYS_mprotect,      SYS_madvise,     SYS_munmap,
        SYS_dup3,         SYS_futex,     SYS_getpid,        SYS_gettid,      SYS_geteuid,
        SYS_getegid,      SYS_getuid,    SYS_getgid,        SYS_getcpu,      SYS_uname,
        SYS_sigaltstack,  SYS_sysinfo,   SYS_clock_gettime, SYS_sched_yield, SYS_rt_sigprocmask,
        SYS_rt_sigreturn, SYS_exit_group}) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, spared, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  // An allocator maps memory under a lock that the answering thread may need as it starts.
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3));
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])));
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_ANONYMOUS, 0, 1));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  return filter;
}

}  // namespace

Saboteur::Saboteur(int ordinal, int errnum, Sabotage& record)
    : ordinal_(ordinal), errnum_(errnum), record_(&record) {
  std::thread{[this] { answer_calls(); }}.detach();
  std::vector<sock_filter> filter = filter_of_fallible_calls();
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  const long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  if (listener < 0) throw sys::failure(errno, "cannot install a seccomp filter");
  listener_ = static_cast<int>(listener);
  listener_.notify_one();
}

// The other thread may be stopped inside malloc, so nothing here allocates.
void Saboteur::answer_calls() {
  listener_.wait(-1);
  for (;;) {
    seccomp_notif call{};
    if (ioctl(listener_, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (call.data.nr == SYS_close) {
      note_if_bpf_object(static_cast<int>(call.data.args[0]));
    } else if (is_armed_ && is_its_turn(call.data)) {
      record_->failed_call = call.data.nr;
      record_->first_argument = call.data.args[0];
      answer = {.id = call.id, .error = -errnum_};
    }
    ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

bool Saboteur::is_its_turn(const seccomp_data& call) {
  if (errnum_ == EPERM && call.nr != SYS_bpf && call.nr != SYS_perf_event_open) return false;
  // The kernel's BTF and symbols come a page at a time, in thousands of reads.
  const bool reads_on =
      call.nr == SYS_read && previous_.nr == SYS_read && call.args[0] == previous_.args[0];
  repeats_ = reads_on ? repeats_ + 1 : 0;
  previous_ = call;
  return repeats_ < 2 && ++record_->calls == ordinal_;
}

void Saboteur::note_if_bpf_object(int fd) {
  std::array<char, 32> path{};
  std::array<char, 32> target{};
  std::snprintf(path.data(), path.size(), "/proc/self/fd/%d", fd);
  if (readlink(path.data(), target.data(), target.size() - 1) < 0) return;
  const std::string_view kind = target.data();
  if (!kind.starts_with("anon_inode:bpf") || kind.ends_with("iter")) return;

  // The description of each of the three starts with a type and the id.
  std::array<uint32_t, 2> description{};
  bpf_attr request{};
  request.info = {static_cast<uint32_t>(fd), sizeof description,
                  reinterpret_cast<uintptr_t>(description.data())};
  if (syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof request) != 0) return;
  const int command = kind.ends_with("prog")  ? BPF_PROG_GET_FD_BY_ID
                      : kind.ends_with("map") ? BPF_MAP_GET_FD_BY_ID
                                              : BPF_LINK_GET_FD_BY_ID;
  record_->objects.at(record_->object_count++) = {command, description[1]};
}

}  // namespace perfhook::test
