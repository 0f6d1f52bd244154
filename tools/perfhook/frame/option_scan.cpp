// The only file that includes CLI11, which is slow to compile.

#include "frame/option_scan.hpp"

#include <perfhook/error.hpp>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace perfhook::cli {

ScannedWords scan_options(std::span<const Option> options, std::span<const std::string> words) {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  std::vector<const CLI::Option*> declared;
  for (const Option& option : options) {
    std::string names = "--" + std::string(option.name);
    if (option.letter != 0) names += std::string(",-") + option.letter;
    CLI::Option* added = option.value_name.empty()
                             ? parser.add_flag(names)
                             : parser.add_option(names)->type_name(std::string(option.value_name));
    declared.push_back(added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll));
  }
  try {
    parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    throw Error(ErrorKind::invalid_argument, error.what(), "--help shows what each option takes");
  }
  ScannedWords scanned{.rest = parser.remaining()};
  for (const CLI::Option* option : declared) scanned.values.push_back(option->results());
  return scanned;
}

}  // namespace perfhook::cli
