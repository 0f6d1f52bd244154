#pragma once

#include <perfhook/error.hpp>

#include <string>

#include "sys/fd.hpp"

// A trial uses one feature, and gives a remark on what it found or throws the reason why it could
// not. An expect_ call throws if a feature is absent for everyone, which takes no privilege to see.
namespace perfhook::bpf::detail {

std::string try_perf_events();
std::string try_kernel_mode();
std::string try_whole_system();
std::string try_cgroup_events();
void expect_hardware_pmu();
std::string try_hardware_pmu();
std::string try_hardware_overflow();
std::string try_user_space_reads();
std::string try_breakpoints();
std::string try_ring_memory();

std::string try_bpf();
std::string try_btf();
std::string try_kernel_reads();
std::string try_counter_reads();
std::string try_cookies();

void expect_kprobes();
std::string try_kprobes();
std::string try_kprobe_multi();
void expect_uprobes();
std::string try_uprobes();
std::string try_uprobe_multi();

std::string try_tracepoints();
std::string try_cgroup_v2();
std::string try_descriptors();
std::string try_sample_rate();
std::string try_kernel_symbols();
std::string try_vendor_events();

/// A program that only returns 1. Empty, with errno set, if the kernel refuses it.
sys::Fd load_idle_program(uint32_t type, uint32_t attach_type = 0);

/// The Error for a BPF call that an older or smaller kernel refuses.
Error bpf_feature_missing(int errnum, const std::string& what, std::string fix);

}  // namespace perfhook::bpf::detail
