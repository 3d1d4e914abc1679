/* The memory that the model's objects lie in, its lock, and the objects' lifetimes. */
#include "tests/link/model/parts.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FABRIC_BYTES ((size_t) 1 << 32) /* of which only what is touched exists */
#define SHARED_ADDRESS ((void *) ((uintptr_t) 1 << 45))

enum {
    ALIGNMENT = 64,
    MOST_PARENTS = 4,
    MOST_HOSTS = 16,
};

typedef struct fabric {
    pthread_mutex_t lock;
    size_t used;
    unsigned processes;
    char hosts[MOST_HOSTS][HOST_NAME_MAX + 1];
    queue_pair_t *qps[MOST_QPS];
} fabric_t;

/* Precedes each object. */
typedef struct header {
    _Alignas(ALIGNMENT) struct header *self; /* NULL once it is destroyed */
    int users;
    int parent_count;
    struct header *parents[MOST_PARENTS];
} header_t;

process_t *model_process;
queue_pair_t **model_qps;
void (*model_doorbell)(void);
static fabric_t *fabric;
static bool has_lock;
static unsigned seed;

const char *model_rule_text(model_rule_t rule)
{
#define TEXT(name, text) #name ": " text,
    static const char *const texts[] = {MODEL_RULES(TEXT)};
    return texts[rule];
}

/* A rank that is killed may hold the lock. */
bool model_lock(void)
{
    if (has_lock && EOWNERDEAD == pthread_mutex_lock(&fabric->lock)) {
        pthread_mutex_consistent(&fabric->lock);
    }
    return has_lock;
}

void model_unlock(const bool *is_locked)
{
    if (*is_locked) {
        pthread_mutex_unlock(&fabric->lock);
    }
}

void model_run_alone(void (*action)(void))
{
    EXCLUSIVE;
    action();
}

void *model_allocate(size_t size)
{
    size_t start = (RDMUD_MAX(fabric->used, sizeof(*fabric)) + ALIGNMENT - 1) & -(size_t) ALIGNMENT;
    if (size > FABRIC_BYTES - start) {
        fputs("the model of verbs has used up its memory\n", stderr);
        abort();
    }
    fabric->used = start + size;
    return (char *) fabric + start;
}

static void enter(int host)
{
    model_qps = fabric->qps;
    model_process = model_allocate(sizeof(*model_process));
    model_process->pid = getpid();
    model_process->host = host;
    model_process->async_pipe = -1;
    seed = ++fabric->processes;
}

static bool map_fabric(void *address, int flags, int file)
{
    if (NULL != fabric) {
        munmap(fabric, FABRIC_BYTES);
    }
    fabric = mmap(address, FABRIC_BYTES, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
    return MAP_FAILED != fabric;
}

void model_reset_fabric(void)
{
    if (!map_fabric(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1)) {
        perror("the model of verbs cannot map its memory");
        abort();
    }
    has_lock = false;
    enter(0);
}

static void create_lock(void)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&fabric->lock, &kind);
    pthread_mutexattr_destroy(&kind);
}

void model_allow_threads(void)
{
    create_lock();
    has_lock = true;
}

static int find_host(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof(name) - 1);
    int host = 0;
    while (host < MOST_HOSTS - 1 && '\0' != fabric->hosts[host][0]
           && 0 != strcmp(name, fabric->hosts[host])) {
        host++;
    }
    memcpy(fabric->hosts[host], name, sizeof(name));
    return host;
}

int model_share(const char *path, void (*doorbell)(void))
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return errno;
    }
    int error = 0;
    if (0 != flock(file, LOCK_EX) || 0 != ftruncate(file, FABRIC_BYTES)
        || !map_fabric(SHARED_ADDRESS, MAP_SHARED | MAP_FIXED_NOREPLACE, file)) {
        error = errno;
    } else {
        if (0 == fabric->used) {
            create_lock();
        }
        prctl(PR_SET_PTRACER, getppid()); /* under Yama, the launcher's other children */
        model_doorbell = doorbell;
        has_lock = true;
        EXCLUSIVE;
        enter(find_host());
    }
    flock(file, LOCK_UN);
    close(file);
    return error;
}

static header_t *header_of(const void *object)
{
    header_t *header = (header_t *) object - 1;
    REQUIRE(dead_object, NULL != object && header == header->self);
    return header;
}

void *model_make(size_t size)
{
    header_t *header = model_allocate(sizeof(*header) + size);
    header->self = header;
    model.live_objects++;
    return header + 1;
}

void model_depend(void *object, void *parent)
{
    if (NULL != parent) {
        header_t *header = header_of(object);
        header->parents[header->parent_count++] = header_of(parent);
        header_of(parent)->users++;
    }
}

int model_users(const void *object)
{
    return header_of(object)->users;
}

int model_unmake(void *object)
{
    header_t *header = header_of(object);
    REQUIRE(object_in_use, 0 == header->users);
    for (int i = 0; i < header->parent_count; i++) {
        header->parents[i]->users--;
    }
    header->self = NULL;
    model.live_objects--;
    return 0;
}

void *model_alive(void *object)
{
    return header_of(object) + 1;
}

uint32_t model_number_of(const void *object)
{
    return (uint32_t) (header_of(object) - (header_t *) fabric);
}

void *model_object_at(uint32_t number)
{
    header_t *header = (header_t *) fabric + number;
    return number < fabric->used / ALIGNMENT && header == header->self ? header + 1 : NULL;
}

void model_check_nothing_is_left(void)
{
    REQUIRE(leak, 0 == model.live_objects);
    REQUIRE(unacknowledged_event, 0 == model.unacknowledged_events);
}

void *model_refuse(int error)
{
    errno = error;
    return NULL;
}

bool model_chance(int per_thousand)
{
    return 0 != per_thousand && rand_r(&seed) % 1000 < per_thousand;
}
