// A static glibc can load a library only beside the very same shared glibc, and may crash with any
// other. So the static tool goes without what perfhook loads on demand.
extern "C" void* __wrap_dlopen(const char* /*file*/, int /*flags*/) { return nullptr; }
