#pragma once

#include <bpf/libbpf.h>
#include <perfhook/bpf/object_spec.hpp>
#include <perfhook/error.hpp>

#include "bpf/value/layout.hpp"

// Finding things by name in an object, loaded or not. Each find_ throws if there is no such thing.
namespace perfhook::bpf::detail {

struct CloseObject {
  void operator()(bpf_object* object) const noexcept { bpf_object__close(object); }
};
using OwnedObject = std::unique_ptr<bpf_object, CloseObject>;

std::vector<bpf_program*> programs_of(const bpf_object* object);
std::vector<bpf_map*> maps_of(const bpf_object* object);

HandlerInfo describe_handler(const bpf_program* program);
std::vector<HandlerInfo> list_handlers(const bpf_object* object);
std::vector<MapInfo> list_maps(const bpf_object* object);
std::vector<AggregateInfo> list_aggregates(const bpf_object* object);

struct Variable {
  bpf_map* section = nullptr;
  size_t offset = 0;
  LayoutPtr layout;
};

bpf_program* find_program(const bpf_object* object, std::string_view name);
bpf_map* find_map(const bpf_object* object, std::string_view name);
Variable find_variable(const bpf_object* object, std::string_view name);
LayoutPtr find_type(const bpf_object* object, std::string_view name);

/// "the object has no <noun> 'name'", with those present in the hint.
Error no_such_part(std::string_view noun, std::string_view name, std::vector<std::string> present);

}  // namespace perfhook::bpf::detail
