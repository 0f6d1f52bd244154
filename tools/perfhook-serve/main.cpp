#include <algorithm>

#include "exporter.hpp"
#include "frame/console.hpp"

int main(int argc, char** argv) {
  namespace cli = perfhook::cli;
  return cli::run_program([&] {
    std::vector<std::string> words{"serve"};
    words.insert(words.end(), argv + std::min(argc, 1), argv + argc);
    return perfhook::serve::run_exporter(cli::CommandLine::parse(words));
  });
}
