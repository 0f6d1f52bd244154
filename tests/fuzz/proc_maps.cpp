#include "symbols/proc_maps.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_maps_line(std::string_view input) {
  const auto mapping = symbols::detail::parse_executable_mapping(input);
  if (!mapping) return false;
  require(input.ends_with(mapping->path), "the path is the rest of the line");
  require(mapping->path.starts_with(symbols::detail::original_path(*mapping)), "a mark comes last");
  require(mapping->start + mapping->size >= mapping->start, "a mapping does not wrap around");
  return true;
}

const Listed proc_maps{
    {"proc_maps", read_maps_line, [] {
       return Seeds{"7f0000001000-7f0000009000 r-xp 00026000 fe:01 1234     /tmp/a b (deleted)",
                    "1000-2000 rwxp 00000000 00:00 0 "};
     }}};

}  // namespace
}  // namespace perfhook::fuzz
