/* Preloaded into a lab machine's programs, so that they find LAB_MEMORY_MIB of memory whatever the host has. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

long sysconf(int name) {
    long (*real)(int) = (long (*)(int))dlsym(RTLD_NEXT, "sysconf");
    const char *mebibytes = getenv("LAB_MEMORY_MIB");
    if (name == _SC_PHYS_PAGES && mebibytes)
        return atol(mebibytes) * 1024 * 1024 / real(_SC_PAGESIZE);
    return real(name);
}
