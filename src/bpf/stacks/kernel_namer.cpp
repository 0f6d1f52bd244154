#include "bpf/stacks/kernel_namer.hpp"

#include <kernel_names.skel.h>

#include "bpf/loader/built_in.hpp"
#include "sys/bpf_link.hpp"

namespace perfhook::bpf::detail {
namespace {

using symbols::detail::KernelFunction;

class NamingProgram {
 public:
  std::optional<KernelFunction> ask(uint64_t address) {
    if (!std::exchange(was_tried_, true)) try_load();
    if (!skeleton_) return std::nullopt;
    const int program = bpf_program__fd((*skeleton_)->progs.perfhook_name);
    if (sys::test_run(program, {&address, 1}).value_or(0) == 0) return std::nullopt;
    return parse(std::data((*skeleton_)->bss->answer));
  }

 private:
  static std::optional<KernelFunction> parse(std::string_view answer) {
    // Of several names for one address the kernel gives the first, and a system call has a better.
    if (answer.starts_with("0x") || answer.starts_with("__do_sys_") ||
        answer.starts_with("__ia32_")) {
      return std::nullopt;
    }
    KernelFunction function{.name = std::string(answer.substr(0, answer.find(' ')))};
    if (const size_t open = answer.find('['); open != std::string_view::npos) {
      function.module = answer.substr(open + 1, answer.find(']') - open - 1);
    } else if (is_generated(answer)) {
      return std::nullopt;
    }
    return function;
  }

  // Some kernels name such code's module in kallsyms alone.
  static bool is_generated(std::string_view name) {
    return name.starts_with("bpf_prog_") || name.starts_with("bpf_trampoline_") ||
           name.starts_with("bpf_dispatcher_");
  }

  void try_load() {
    try {
      skeleton_.emplace("the program that names kernel functions").load();
      if ((*skeleton_)->bss == nullptr) skeleton_.reset();
    } catch (const Error&) {
      skeleton_.reset();
    }
  }

  bool was_tried_ = false;
  std::optional<BuiltIn<kernel_names_bpf>> skeleton_;
};

}  // namespace

symbols::detail::KernelNamer make_kernel_namer() {
  return [program = std::make_shared<NamingProgram>()](uint64_t address) {
    return program->ask(address);
  };
}

}  // namespace perfhook::bpf::detail
