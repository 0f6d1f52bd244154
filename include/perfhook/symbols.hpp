#pragma once

// All of perfhook::symbols: names to file offsets, and addresses to names.

#include <perfhook/symbols/elf_file.hpp>
#include <perfhook/symbols/kernel_symbols.hpp>
#include <perfhook/symbols/mapping.hpp>
#include <perfhook/symbols/symbolizer.hpp>
