// All of perfhook::bpf: objects, their maps, and the builders that attach their handlers.
#pragma once

#include <perfhook/bpf/aggregate.hpp>
#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/attribution.hpp>
#include <perfhook/bpf/features.hpp>
#include <perfhook/bpf/global.hpp>
#include <perfhook/bpf/hit_count.hpp>
#include <perfhook/bpf/hook.hpp>
#include <perfhook/bpf/kprobe.hpp>
#include <perfhook/bpf/latency.hpp>
#include <perfhook/bpf/map.hpp>
#include <perfhook/bpf/measurement.hpp>
#include <perfhook/bpf/object.hpp>
#include <perfhook/bpf/object_spec.hpp>
#include <perfhook/bpf/per_cpu.hpp>
#include <perfhook/bpf/perf_event.hpp>
#include <perfhook/bpf/raw_map.hpp>
#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/bpf/stream.hpp>
#include <perfhook/bpf/syscall.hpp>
#include <perfhook/bpf/task_field.hpp>
#include <perfhook/bpf/tracepoint.hpp>
#include <perfhook/bpf/type.hpp>
#include <perfhook/bpf/uprobe.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/bpf/verifier_error.hpp>
