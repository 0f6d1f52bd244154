#include "config.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_serve_config(std::string_view input) {
  try {
    for (const auto& collector : serve::parse_config(input, "source").collectors) {
      require(!collector.name.empty() && collector.max_series != 0, "a collector is complete");
      surely("its command parses", [&] { return serve::parse_served_line(collector.args); });
    }
  } catch (const Error& error) {
    require(std::string_view{error.what()}.starts_with("source"), "a refusal names the file");
    throw;
  }
  return true;
}

const Listed serve_configs{
    {"serve_configs", read_serve_config, [] {
       return Seeds{
           R"({"version": 1, "collectors": [{"name": "opens", "max_series": 50,
          "args": ["count", "syscall:openat", "--by=comm,pid", "-p", 12, "-C0-3"]}]})",
           R"(/* two */ {"collectors": [{"name": "a", "args": ["stat", "-ae", "{cs,faults}"]},
          {"name": "b", "args": ["run", "b.bpf.o", "--per-cpu", "-G", "/"]}], "profile": false})",
           R"({"collectors": [], "profile": {"args": ["profile", "-F", 99, "--unwind", "fp"],
          "max_seconds": 10, "max_concurrent": 2}} // none)"};
     }}};

}  // namespace
}  // namespace perfhook::fuzz
