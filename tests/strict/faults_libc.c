/* The calls of the C library that rdmud makes and that can fail. */
#undef _FORTIFY_SOURCE /* which would define some of them inline */

#include "tests/strict/faults.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* dlsym allocates, so these are reached by their other names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);

/* Defines a call whose result must be given back. */
#define GETS(kind, type, name, parameters, expression, error, failed)       \
    type name parameters                                                    \
    {                                                                       \
        site_t *site = SITE(name);                                          \
        type result = faults_strike(site, error) ? (failed) : (expression); \
        if ((failed) != result) {                                           \
            faults_remember(site, kind, (uintptr_t) result);                \
        }                                                                   \
        return result;                                                      \
    }

#define ALLOCATES(name, parameters, expression) \
    GETS("memory", void *, name, parameters, expression, ENOMEM, NULL)
#define OPENS(name, parameters, arguments) \
    GETS("descriptor", int, name, parameters, REAL(name) arguments, EMFILE, -1)

/* The argument that some calls have after `last`. */
#define OPTIONAL(type, last)                \
    ({                                      \
        va_list rest;                       \
        va_start(rest, last);               \
        type optional = va_arg(rest, type); \
        va_end(rest);                       \
        optional;                           \
    })

/* clang-format off */
ALLOCATES(malloc, (size_t size), __libc_malloc(size))
ALLOCATES(calloc, (size_t count, size_t size), __libc_calloc(count, size))
ALLOCATES(aligned_alloc, (size_t alignment, size_t size), REAL(aligned_alloc)(alignment, size))
GETS("mapping", void *, mmap, (void *at, size_t size, int rights, int flags, int file, off_t offset),
     REAL(mmap)(at, size, rights, flags, file, offset), ENOMEM, MAP_FAILED)
GETS("stream", FILE *, fopen, (const char *path, const char *mode), REAL(fopen)(path, mode),
     EMFILE, NULL)
GETS("stream", FILE *, fmemopen, (void *text, size_t size, const char *mode),
     REAL(fmemopen)(text, size, mode), ENOMEM, NULL)

OPENS(open, (const char *path, int flags, ...), (path, flags, OPTIONAL(int, flags)))
OPENS(socket, (int family, int type, int protocol), (family, type, protocol))
OPENS(epoll_create1, (int flags), (flags))
OPENS(eventfd, (unsigned count, int flags), (count, flags))
OPENS(timerfd_create, (int clock, int flags), (clock, flags))
OPENS(memfd_create, (const char *name, unsigned flags), (name, flags))

FALLIBLE(char *, realpath, (const char *path, char *result), (path, result), ENOMEM, NULL)
FALLIBLE(int, bind, (int file, __CONST_SOCKADDR_ARG address, socklen_t size),
         (file, address, size), EADDRNOTAVAIL, -1)
FALLIBLE(int, getsockname, (int file, __SOCKADDR_ARG address, socklen_t *size),
         (file, address, size), ENOBUFS, -1)
FALLIBLE(int, setsockopt, (int file, int level, int name, const void *value, socklen_t size),
         (file, level, name, value, size), ENOPROTOOPT, -1)
FALLIBLE(int, getsockopt, (int file, int level, int name, void *value, socklen_t *size),
         (file, level, name, value, size), ENOPROTOOPT, -1)
FALLIBLE(int, ioctl, (int file, unsigned long request, ...),
         (file, request, OPTIONAL(void *, request)), EIO, -1)
FALLIBLE(int, fcntl, (int file, int command, ...), (file, command, OPTIONAL(long, command)), EIO, -1)
FALLIBLE(unsigned, if_nametoindex, (const char *name), (name), EMFILE, 0)
FALLIBLE(char *, if_indextoname, (unsigned index, char name[IF_NAMESIZE]), (index, name), EMFILE,
         NULL)
FALLIBLE(int, epoll_ctl, (int set, int change, int file, struct epoll_event *event),
         (set, change, file, event), ENOSPC, -1)
FALLIBLE(int, poll, (struct pollfd *entries, nfds_t count, int timeout), (entries, count, timeout),
         ENOMEM, -1)
FALLIBLE(ssize_t, getrandom, (void *bytes, size_t size, unsigned flags), (bytes, size, flags),
         ENOSYS, -1)
FALLIBLE(int, getrlimit, (__rlimit_resource_t what, struct rlimit *limit), (what, limit), EPERM, -1)
FALLIBLE(int, stat, (const char *path, struct stat *status), (path, status), ENOMEM, -1)
FALLIBLE(int, fstat, (int file, struct stat *status), (file, status), ENOMEM, -1)
FALLIBLE(int, madvise, (void *at, size_t size, int advice), (at, size, advice), EAGAIN, -1)
FALLIBLE(int, posix_fallocate, (int file, off_t offset, off_t size), (file, offset, size), ENOSPC,
         errno)
FALLIBLE(ssize_t, process_vm_readv,
         (pid_t pid, const struct iovec *local, unsigned long local_count,
          const struct iovec *remote, unsigned long remote_count, unsigned long flags),
         (pid, local, local_count, remote, remote_count, flags), ENOMEM, -1)
/* clang-format on */

void *realloc(void *memory, size_t size)
{
    site_t *site = SITE(realloc);
    if (faults_strike(site, ENOMEM)) {
        return NULL;
    }
    faults_forget("memory", (uintptr_t) memory);
    void *result = __libc_realloc(memory, size);
    faults_remember(site, "memory", (uintptr_t) result);
    return result;
}

void free(void *memory)
{
    faults_forget("memory", (uintptr_t) memory);
    __libc_free(memory);
}

/* Failing it can only leak, which shows that leaks are found. */
int munmap(void *at, size_t size)
{
    if (faults_strike(SITE(munmap), EINVAL)) {
        return -1;
    }
    faults_forget("mapping", (uintptr_t) at);
    return REAL(munmap)(at, size);
}

int close(int file)
{
    faults_forget("descriptor", (uintptr_t) file);
    return REAL(close)(file);
}

int fclose(FILE *stream)
{
    faults_forget("stream", (uintptr_t) stream);
    return REAL(fclose)(stream);
}

int getifaddrs(struct ifaddrs **list)
{
    site_t *site = SITE(getifaddrs);
    if (faults_strike(site, EMFILE) || 0 != REAL(getifaddrs)(list)) {
        return -1;
    }
    faults_remember(site, "addresses", (uintptr_t) *list);
    return 0;
}

void freeifaddrs(struct ifaddrs *list)
{
    faults_forget("addresses", (uintptr_t) list);
    REAL(freeifaddrs)(list);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *kind, void *(*run)(void *), void *data)
{
    site_t *site = SITE(pthread_create);
    int error = faults_strike(site, EAGAIN) ? errno : REAL(pthread_create)(thread, kind, run, data);
    if (0 == error) {
        faults_remember(site, "thread", (uintptr_t) *thread);
    }
    return error;
}

int pthread_join(pthread_t thread, void **result)
{
    faults_forget("thread", (uintptr_t) thread);
    return REAL(pthread_join)(thread, result);
}

static const char *socket_call(long number)
{
    static const struct {
        long number;
        const char *name;
    } calls[] = {{SYS_sendto, "sendto"},     {SYS_sendmsg, "sendmsg"}, {SYS_sendmmsg, "sendmmsg"},
                 {SYS_recvfrom, "recvfrom"}, {SYS_recvmsg, "recvmsg"}, {SYS_recvmmsg, "recvmmsg"}};
    for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++) {
        if (number == calls[i].number) {
            return calls[i].name;
        }
    }
    return NULL;
}

/* The UDP link sends and receives through this. */
long syscall(long number, ...)
{
    const char *call = socket_call(number);
    if (NULL != call && faults_strike(faults_site(call, __builtin_return_address(0)), ENOBUFS)) {
        return -1;
    }
    long given[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) {
        given[i] = va_arg(rest, long);
    }
    va_end(rest);
    return REAL(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
