#pragma once

#include <perfhook/error.hpp>

#include <string>

namespace perfhook::cli {

/// The same error, errno included, with `context` before its message and with another hint.
inline Error reworded(const Error& error, const std::string& context, std::string hint) {
  // A message ends in the name of its errno, if it was given one.
  const int errnum = error.code().value();
  const std::string ending = Error{error.kind(), {}, {}, errnum}.what();
  std::string message = context + error.what();
  if (!message.ends_with(ending)) return {error.kind(), message, std::move(hint)};
  message.resize(message.size() - ending.size());
  return {error.kind(), message, std::move(hint), errnum};
}

}  // namespace perfhook::cli
