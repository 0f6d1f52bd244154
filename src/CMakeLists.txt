perfhook_add_component(core base sys event perf)
add_subdirectory(symbols)
add_subdirectory(bpf)
