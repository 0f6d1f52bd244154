#include <perfhook/error.hpp>

#include <array>

#include "frame/console.hpp"
#include "frame/output_file.hpp"
#include "pages.hpp"

int main(int argc, char** argv) {
  using namespace perfhook;
  return cli::run_program([&] {
    const std::array pages{manual::man_page(), manual::bash_completion(), manual::zsh_completion(),
                           manual::fish_completion()};
    if (static_cast<size_t>(argc) != pages.size() + 1) {
      throw Error(ErrorKind::invalid_argument, "four paths are needed", "give MAN BASH ZSH FISH");
    }
    for (size_t i = 0; i < pages.size(); ++i) cli::OutputFile{argv[i + 1]}.write(pages.at(i));
    return 0;
  });
}
