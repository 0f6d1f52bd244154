#pragma once

#include <perfhook/error.hpp>

#include <memory>
#include <string>

namespace perfhook::bpf {

/// The kernel's verifier refused a handler. what() has two lines: the reason, and the source line.
/// Its kind is not_supported if the handler needs something that this kernel lacks, and else
/// invalid_argument.
class VerifierError : public Error {
 public:
  VerifierError(const Error& summary, std::string log);

  /// All that the verifier wrote.
  [[nodiscard]] const std::string& log() const noexcept { return *log_; }

 private:
  std::shared_ptr<const std::string> log_;
};

}  // namespace perfhook::bpf
