#include <perfhook/perfhook.hpp>

#include <cstdio>

int main() {
  const std::string event{perfhook::events::page_faults().name()};
  std::printf("%s on %s\n", event.c_str(), perfhook::CpuSet::parse("2,0,1").to_string().c_str());
}
