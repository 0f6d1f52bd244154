#pragma once

#include <perfhook/error.hpp>

#include <span>
#include <vector>

#include "frame/command_line.hpp"
#include "sys/fd.hpp"

// The limit on open descriptors, which events times CPUs times threads soon reach.

namespace perfhook::cli {

/// Lifts the soft limit to the hard one.
void raise_descriptor_limit();

/// As many as upkeep and a report may open. Throws if they cannot be had.
std::vector<sys::Fd> spare_descriptors();

/// If descriptors ran out, gives the error a hint that names a limit at which all of `lines` can
/// run together. The library knows only the needs of the one step that failed. Call it once that
/// step's descriptors are closed.
void advise_on_descriptors(Error& error, std::span<const CommandLine> lines);

}  // namespace perfhook::cli
