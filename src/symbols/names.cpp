#include "symbols/names.hpp"

// Without this, libiberty.h declares a basename() that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <array>
#include <stdexcept>

namespace perfhook::symbols::detail {
namespace {

constexpr size_t longest_demangled = 16384;

// Back references let a short symbol stand for terabytes, and libiberty has no other way to be
// stopped. It keeps its state on the stack.
void collect_demangled(const char* piece, size_t size, void* target) {
  auto& text = *static_cast<std::string*>(target);
  if (text.size() + size > longest_demangled) throw std::length_error("demangled name");
  text.append(piece, size);
}

}  // namespace

std::string demangle(std::string_view symbol, Parameters parameters) {
  std::string mangled{symbol};
  if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return mangled;
  const int options =
      DMGL_ANSI | DMGL_RET_DROP | (parameters == Parameters::keep ? DMGL_PARAMS : 0);
  try {
    // Rust's older scheme is also valid C++, so it goes first.
    for (const auto scheme : {rust_demangle_callback, cplus_demangle_v3_callback}) {
      std::string text;
      if (scheme(mangled.c_str(), options, collect_demangled, &text) != 0) return text;
    }
  } catch (const std::length_error&) {
    return mangled;
  }
  return mangled;
}

std::string_view without_clone_suffix(std::string_view symbol) {
  for (size_t dot = symbol.find('.', 1); dot != std::string_view::npos;
       dot = symbol.find('.', dot + 1)) {
    const std::string_view rest = symbol.substr(dot + 1);
    const std::string_view word = rest.substr(0, rest.find('.'));
    for (const std::string_view suffix :
         {"cold", "part", "isra", "constprop", "lto_priv", "llvm", "localalias"}) {
      if (word == suffix) return symbol.substr(0, dot);
    }
  }
  return symbol;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string hex_digits(std::span<const unsigned char> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte >> 4], digits[byte & 0xf]};
  return text;
}

}  // namespace perfhook::symbols::detail
