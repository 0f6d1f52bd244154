#include <perfhook/bpf/uprobe.hpp>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "bpf/probe/kernel_function.hpp"
#include "bpf/probe/probe_event.hpp"
#include "bpf/probe/user_probe.hpp"

namespace perfhook::bpf {
namespace {

using detail::ProbeAttachment;
using detail::UserProbes;
using perfhook::detail::concat;
using perfhook::detail::hex;
using perfhook::detail::quote;
using Notes = std::vector<std::string>;

// "f(char*)" and "operator[]" are names.
bool is_function_pattern(const std::string& text) {
  return detail::is_shell_pattern(text) && text.find_first_of("(<") == std::string::npos &&
         text.find("operator") == std::string::npos;
}

// A return probe overwrites the return address, which code that is jumped to does not have.
bool is_reached_by_call(const symbols::Function& function) {
  return function.symbol() != "_start" && function.symbol().find(".cold") == std::string::npos;
}

std::vector<symbols::Function> match_user_functions(const UserProbes& user,
                                                    const std::string& pattern, Notes& notes) {
  std::vector<symbols::Function> functions;
  std::vector<std::string> indirect;
  std::set<symbols::FileOffset> seen;
  for (symbols::Function& function : user.file->functions(pattern)) {
    if (function.is_indirect()) {
      indirect.push_back(function.name());
    } else if (is_reached_by_call(function) && seen.insert(function.offset()).second) {
      functions.push_back(std::move(function));
    }
  }
  if (functions.empty()) {
    throw Error(ErrorKind::not_found, "no function that can be probed matches " + user.hook,
                indirect.empty()
                    ? "a pattern must match the whole name, as '*read*' does"
                    : "only IFUNCs do, which choose a routine at load time: name that");
  }
  if (!indirect.empty()) {
    notes.push_back("These IFUNCs only choose a routine at load time, and are left out: " +
                    detail::abridge(indirect) + ".");
  }
  return functions;
}

std::vector<symbols::Function> resolve_user_function(const UserProbes& user,
                                                     const std::string& name, Notes& notes) {
  std::vector<symbols::Function> functions = user.file->resolve(name);
  if (functions.size() > 1) {
    std::vector<std::string> names;
    names.reserve(functions.size());
    for (const symbols::Function& function : functions) names.push_back(function.name());
    notes.push_back(concat(quote(name), " stands for ", names.size(),
                           " functions, and each is probed: ", detail::abridge(names), "."));
  }
  return functions;
}

void check_function_returns(const UserProbes& user, std::span<const symbols::Function> functions) {
  if (std::all_of(functions.begin(), functions.end(), is_reached_by_call)) return;
  throw Error(ErrorKind::invalid_argument,
              "a return probe on " + user.hook +
                  " would corrupt the stack, since that code is not reached by a call",
              "name a function that is called, such as 'main'");
}

void check_offset_in_function(const UserProbes& user, std::span<const symbols::Function> functions,
                              uint64_t offset) {
  if (functions.size() > 1) {
    throw Error(
        ErrorKind::invalid_argument,
        concat(user.hook, " is ", functions.size(), " functions, and an offset fits only one"),
        "name one, such as " + quote(functions.front().name()));
  }
  if (offset >= functions.front().size()) {
    throw Error(ErrorKind::invalid_argument,
                concat("offset ", offset, " is outside ", user.hook, ", which has ",
                       functions.front().size(), " bytes"),
                "give the offset of one of its instructions, or an address");
  }
}

}  // namespace

Attachment Uprobe::attach(const Object& object) const {
  const auto* const name = std::get_if<std::string>(&place_);
  const auto* const address = std::get_if<symbols::Address>(&place_);
  const auto* const position = std::get_if<symbols::FileOffset>(&place_);
  if (offset_ != 0 && (on_return_ || name == nullptr)) {
    throw Error(ErrorKind::invalid_argument,
                "an offset cannot be combined with a return probe or an address",
                "leave the offset out");
  }
  detail::uprobe_event_type();
  UserProbes user{file_,
                  name != nullptr      ? *name
                  : address != nullptr ? hex(static_cast<uint64_t>(*address))
                                       : '+' + hex(static_cast<uint64_t>(*position)),
                  request().target()};
  user.on_return = on_return_;
  const auto handler =
      detail::find_handler(object, request().handler, HandlerKind::probe, user.hook);
  if (on_return_ && !force_ && user.file->is_go()) {
    throw Error(ErrorKind::not_supported,
                "a return probe on " + user.hook + " could crash it, since Go moves its stacks",
                "probe each of the function's return instructions by offset, or force the probe");
  }

  Notes notes;
  const auto add_site = [&](symbols::FileOffset at) {
    user.sites.push_back({at, std::nullopt, request().cookie});
  };
  if (name != nullptr) {
    const auto functions = is_function_pattern(*name) ? match_user_functions(user, *name, notes)
                                                      : resolve_user_function(user, *name, notes);
    if (on_return_) check_function_returns(user, functions);
    if (offset_ != 0) check_offset_in_function(user, functions, offset_);
    for (const symbols::Function& function : functions) {
      add_site(symbols::FileOffset{static_cast<uint64_t>(function.offset()) + offset_});
    }
  } else {
    add_site(
        user.file->offset_of(address != nullptr ? *address : user.file->address_of(*position)));
  }

  // The kernel drops return probes that nest more than 64 deep in a thread, and keeps no count.
  auto probes = std::make_unique<ProbeAttachment>(
      object, handler, request().target(),
      on_return_ ? detail::Skips::hidden : detail::Skips::counted);
  for (const std::string& sentence : notes) probes->note(sentence);
  user.add_to(*probes);
  return ProbeAttachment::start(std::move(probes));
}

}  // namespace perfhook::bpf
