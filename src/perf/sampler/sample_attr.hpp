#pragma once

#include <linux/perf_event.h>
#include <perfhook/sampler.hpp>

// From a Sampler's options to attr bits. Pure.
namespace perfhook::detail {

/// Throws for options that the kernel would refuse without a reason, or take and ignore.
void check_sampler_options(const SamplerOptions& options);

/// Has every record say who, where and when.
void ask_for_identity(perf_event_attr& attr);
/// For an attr that has its rate and modifiers.
void ask_for_fields(perf_event_attr& attr, const SampleFields& fields, bool has_members);
void ask_for_records(perf_event_attr& attr, const RecordKinds& kinds);
bool asks_for_any(const RecordKinds& kinds);

/// The smallest ring with room for a sample, but for the fields whose length varies.
size_t least_ring_size(const SamplerOptions& options);

}  // namespace perfhook::detail
