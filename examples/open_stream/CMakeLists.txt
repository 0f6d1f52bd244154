perfhook_add_bpf_object(open_stream_bpf SOURCE open_stream.bpf.c SKELETON)
add_executable(open_stream main.cpp)
target_link_libraries(open_stream PRIVATE perfhook::bpf open_stream_bpf)
