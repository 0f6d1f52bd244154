#include "event/parse.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_tracepoint_format(std::string_view input) {
  const auto format = detail::parse_tracepoint_format("category", "name", input);
  for (const TracepointField& field : format.fields()) {
    require(input.find(field.name()) != std::string_view::npos, "a name comes from the text");
    require(!field.is_string() || field.layout() != FieldLayout::scalar, "text is no scalar");
    surely("a field is found by its name", [&] { return format.field(field.name()); });
  }
  return true;
}

const Listed tracepoint_formats{
    {"tracepoint_formats", read_tracepoint_format, [] {
       return Seeds{
           "name: exec\nID: 316\nformat:\n"
           "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
           "\tfield:char comm[TASK_COMM_LEN + sizeof(a[0])];\toffset:8;\tsize:16;\tsigned:0;\n"
           "\tfield:__data_loc char[] filename;\toffset:24;\tsize:4;\tsigned:1;\n"
           "\tfield:__rel_loc u8[] data;\toffset:28;\tsize:4;\tsigned:0;\n"
           "\tfield:const char * text;\toffset:32;\tsize:8;\tsigned:0;\n\n"
           "print fmt: \"comm=%s\", REC->comm\n"};
     }}};

}  // namespace
}  // namespace perfhook::fuzz
