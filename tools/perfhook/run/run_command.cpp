#include "commands.hpp"
#include "hook_options.hpp"
#include "run/run_collector.hpp"

namespace perfhook::cli {

CommandSpec run_command() {
  return {
      .name = "run",
      .summary = "Load a BPF object, attach its handlers and print its maps",
      .description =
          "Load a compiled BPF object, attach its handlers for the target alone, and print its "
          "maps and global variables as their BTF describes them. Records of ring buffers and perf "
          "buffers are printed as they come.\n"
          "\n"
          "A handler is attached where --attach says, or else where its section says. The rest are "
          "left out. A HOOK is one of:\n"
          "  EVENT/period=N/  EVENT/freq=HZ/      any perf event, such as cycles\n"
          "  {EVENT/freq=HZ/,MAP=EVENT,...}       with counters that the handler can read\n"
          "  tracepoint:CATEGORY:NAME  rawtracepoint:NAME  syscall:NAME  sysret:NAME\n"
          "  kprobe:FUNCTION  kretprobe:FUNCTION\n"
          "  uprobe:PATH:SYMBOL  uretprobe:PATH:SYMBOL  usdt:PATH:PROVIDER:NAME",
      .examples =
          {{"Run a handler once in a million cycles of a build",
            "perfhook run cycles.bpf.o --attach on_cycles=cycles/period=1000000/ -- make"},
           {"Attach what the sections name, and print a process's records as they come",
            "perfhook run opens.bpf.o --record events=open_event -p 1234"},
           {"Print what the maps gain each second, as JSON",
            "perfhook run reads.bpf.o --set min_bytes=4096 -I 1s --delta --format json"},
           {"Let the handler read an instruction counter from the array 'insns'",
            "perfhook run cpi.bpf.o --attach 'on_tick={cycles/freq=99/,insns=instructions}'"}},
      .positionals = {{"OBJECT", "A file made with 'clang -target bpf -g'"}},
      .options =
          {{.name = "attach",
            .value_name = "HANDLER=HOOK",
            .help = "Attach a handler here, whatever its section says",
            .repeatable = true},
           {.name = "skip",
            .value_name = "HANDLERS",
            .help = "Leave these out; * and ? match as in a shell",
            .repeatable = true},
           {.name = "set",
            .value_name = "NAME=VALUE",
            .help = "Set a constant or a global variable before the load",
            .repeatable = true},
           {.name = "map-size",
            .value_name = "MAP=N",
            .help = "The keys of a map, or the bytes of a ring (each CPU's, for a perf buffer)",
            .repeatable = true},
           {.name = "map",
            .value_name = "MAPS",
            .help = "Print only these maps; globals are in .bss and .data, constants in .rodata",
            .repeatable = true},
           {.name = "record",
            .value_name = "MAP=TYPE",
            .help = "Decode a ring's records as this struct",
            .repeatable = true},
           {.name = "per-cpu", .help = "Keep per-CPU values apart, for maxima and timestamps"},
           {.name = "delta", .help = "With -I, print what changed instead of snapshots"},
           {.name = "gauge",
            .value_name = "MAPS",
            .help = "These hold levels, not counts: --delta prints them as they stand",
            .repeatable = true},
           force_option(),
           {.name = "verifier-log", .help = "If the verifier refuses a handler, print its log"}},
      .cures = {{Loss::Kind::map_full, "give the map more keys with --map-size MAP=N"},
                {Loss::Kind::ring_lost, "give the ring more bytes with --map-size MAP=SIZE"}},
      .collect = make_collector<RunCollector>};
}

}  // namespace perfhook::cli
