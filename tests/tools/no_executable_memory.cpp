// Preloaded, this refuses executable memory as a hardened system does.

#include <cerrno>

#include <linux/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int mprotect(void* start, size_t bytes, int protection) {
  if ((protection & PROT_EXEC) == 0)
    return static_cast<int>(syscall(SYS_mprotect, start, bytes, protection));
  errno = EACCES;
  return -1;
}
