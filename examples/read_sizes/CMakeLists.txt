perfhook_add_bpf_object(read_sizes_bpf SOURCE read_sizes.bpf.c SKELETON)
add_executable(read_sizes main.cpp)
target_link_libraries(read_sizes PRIVATE perfhook::bpf read_sizes_bpf)
