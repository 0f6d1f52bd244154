// The handler kit: aggregates that take one line to declare and one to update, and that count each
// update they fail to make. Include it after vmlinux.h, if you use that.
#pragma once

#include <perfhook/counter.bpf.h>
#include <perfhook/histograms.bpf.h>
#include <perfhook/ring.bpf.h>
#include <perfhook/sums.bpf.h>
#include <perfhook/table.bpf.h>
