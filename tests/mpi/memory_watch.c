#include "tests/mpi/memory_watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unwind.h>

#define NEXT(name) ((__typeof__(&name)) dlsym(RTLD_NEXT, #name))
#define CALLER ((uintptr_t) __builtin_return_address(0))
#define MARK UINT64_C(0x6d656d7761746368)

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

enum {
    KNOWN_CALLERS = 4093,
    MOST_MAPPINGS = 1024,
};

typedef enum owner {
    OTHER,
    RDMUD,
    GO_BETWEEN, /* allocates for its caller */
    OWNER_COUNT
} owner_t;

typedef struct search {
    uintptr_t address;
    owner_t owner;
} search_t;

/* Ends each block of rdmud's. A table of them would itself grow, and disturb a search for leaks. */
typedef struct trailer {
    size_t bytes;
    uint64_t mark;
} trailer_t;

static atomic_size_t bytes_held;
static atomic_size_t peak_bytes;
static atomic_size_t allocations;
static _Atomic(void *) mappings[MOST_MAPPINGS];
static atomic_int own_ring = -1;

static owner_t owner_named(const char *path)
{
    static const char *const go_betweens[] = {"libopen-pal", "libibverbs", "librdmacm", "-rdmav"};
    const char *name = basename(path);
    for (size_t i = 0; i < sizeof(go_betweens) / sizeof(go_betweens[0]); i++) {
        if (NULL != strstr(name, go_betweens[i])) {
            return GO_BETWEEN;
        }
    }
    return NULL != strstr(name, "rdmud") ? RDMUD : OTHER;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void) size;
    search_t *search = argument;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        if (PT_LOAD == part->p_type
            && search->address - (object->dlpi_addr + part->p_vaddr) < part->p_memsz) {
            search->owner = owner_named(object->dlpi_name);
            return 1;
        }
    }
    return 0;
}

static owner_t owner_of(uintptr_t code)
{
    static atomic_uintptr_t known[KNOWN_CALLERS];
    uintptr_t entry = known[code % KNOWN_CALLERS];
    if (entry / OWNER_COUNT != code) {
        search_t search = {code, OTHER};
        dl_iterate_phdr(search_object, &search);
        known[code % KNOWN_CALLERS] = entry = code * OWNER_COUNT + search.owner;
    }
    return (owner_t) (entry % OWNER_COUNT);
}

/* Passes our own frames, up to `address`, and then the go-betweens. */
static _Unwind_Reason_Code search_frame(struct _Unwind_Context *frame, void *argument)
{
    search_t *search = argument;
    uintptr_t code = _Unwind_GetIP(frame);
    if (0 == search->address || code == search->address) {
        *search = (search_t){0, owner_of(code)};
    }
    return GO_BETWEEN == search->owner ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Unwinding is slow, so it is spared the part of MPI_Init that comes before rdmud. */
static bool is_for_rdmud(uintptr_t caller)
{
    search_t search = {caller, owner_of(caller)};
    if (GO_BETWEEN == search.owner && 0 != allocations) {
        _Unwind_Backtrace(search_frame, &search);
    }
    return RDMUD == search.owner;
}

static void count(size_t bytes)
{
    allocations++;
    size_t held = bytes_held += bytes;
    for (size_t peak = peak_bytes;
         peak < held && !atomic_compare_exchange_weak(&peak_bytes, &peak, held);) {
    }
}

memory_use_t memory_watch_read(void)
{
    size_t held = bytes_held;
    return (memory_use_t){held, atomic_exchange(&peak_bytes, held), allocations};
}

static trailer_t *trailer_of(void *block)
{
    return (trailer_t *) ((char *) block + malloc_usable_size(block)) - 1;
}

/* glibc puts one word before a block, and rounds up to two. */
static void *remember(void *block, size_t size)
{
    const size_t unit = 2 * sizeof(size_t);
    if (NULL != block) {
        *trailer_of(block) =
            (trailer_t){(size + sizeof(size_t) + unit - 1) / unit * unit, (uintptr_t) block ^ MARK};
        count(trailer_of(block)->bytes);
    }
    return block;
}

static void forget(void *block)
{
    if (NULL != block && ((uintptr_t) block ^ MARK) == trailer_of(block)->mark) {
        bytes_held -= trailer_of(block)->bytes;
        explicit_bzero(trailer_of(block), sizeof(trailer_t));
    }
}

void *malloc(size_t size)
{
    return is_for_rdmud(CALLER) ? remember(__libc_malloc(size + sizeof(trailer_t)), size)
                                : __libc_malloc(size);
}

void *calloc(size_t number, size_t size)
{
    return is_for_rdmud(CALLER)
               ? remember(__libc_calloc(1, number * size + sizeof(trailer_t)), number * size)
               : __libc_calloc(number, size);
}

void *realloc(void *block, size_t size)
{
    forget(block);
    return is_for_rdmud(CALLER) ? remember(__libc_realloc(block, size + sizeof(trailer_t)), size)
                                : __libc_realloc(block, size);
}

static void *allocate_aligned(uintptr_t caller, size_t alignment, size_t size)
{
    return is_for_rdmud(caller)
               ? remember(__libc_memalign(alignment, size + sizeof(trailer_t)), size)
               : __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return allocate_aligned(CALLER, alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = allocate_aligned(CALLER, alignment, size);
    return NULL == *block ? ENOMEM : 0;
}

void free(void *block)
{
    forget(block);
    __libc_free(block);
}

int memfd_create(const char *name, unsigned flags)
{
    return own_ring = NEXT(memfd_create)(name, flags);
}

static bool is_foreign_ring(int descriptor)
{
    struct stat status;
    return descriptor != own_ring && 0 == fstat(descriptor, &status) && S_ISREG(status.st_mode);
}

static bool replace_mapping(void *old, void *new)
{
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        if (old == mappings[i]
            && atomic_compare_exchange_strong(&mappings[i], &(void *){old}, new)) {
            return true;
        }
    }
    return false;
}

void *mmap(void *place, size_t bytes, int rights, int flags, int descriptor, off_t offset)
{
    void *memory = NEXT(mmap)(place, bytes, rights, flags, descriptor, offset);
    if (MAP_FAILED != memory && is_for_rdmud(CALLER) && !is_foreign_ring(descriptor)) {
        if (!replace_mapping(NULL, memory)) {
            abort();
        }
        count(bytes);
    }
    return memory;
}

int munmap(void *memory, size_t bytes)
{
    if (NULL != memory && replace_mapping(memory, NULL)) {
        bytes_held -= bytes;
    }
    return NEXT(munmap)(memory, bytes);
}
