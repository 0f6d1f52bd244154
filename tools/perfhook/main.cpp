#include <algorithm>

#include "frame/console.hpp"
#include "frame/program.hpp"

int main(int argc, char** argv) {
  namespace cli = perfhook::cli;
  return cli::run_program([&] { return cli::dispatch({argv + std::min(argc, 1), argv + argc}); });
}
