#include "bench/meeting.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/micro/support.h"

void *share_memory(const char *path, size_t size)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || 0 != ftruncate(file, (off_t) size)) {
        fail("cannot create %s: %m", path);
    }
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (MAP_FAILED == memory) {
        fail("cannot map %s: %m", path);
    }
    close(file);
    return memory;
}

void meet(atomic_long *visits)
{
    long both_here = (atomic_fetch_add(visits, 1) | 1) + 1;
    while (atomic_load(visits) < both_here) {
        usleep(100); /* On a busy machine, the other rank may need this core. */
    }
}
