/* Sites, the choice of the call that fails, and the ledger of what must be given back. */
#include "tests/strict/faults.h"

#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_SITES = 1024,
    MOST_THINGS = 1 << 20,
    BUCKETS = 65521,
    MOST_FRAMES = 6,
};

struct site {
    const char *call;
    void *callers[2];
    char name[192];
    bool is_chosen;
    atomic_long count;
};

typedef struct thing {
    struct thing *next;
    const char *kind;
    uintptr_t value;
    const site_t *site;
} thing_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static site_t sites[MOST_SITES];
static int site_count;
static thing_t things[MOST_THINGS];
static int thing_count;
static thing_t *spare_things;
static thing_t *_Atomic buckets[BUCKETS];

static pid_t owner;
static long rank;
static const char *chosen;
static long first_failing;
static long failing_count;
static int forced_error;
static atomic_long chosen_calls;

static long number_from(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    return NULL == text ? otherwise : strtol(text, NULL, 0);
}

__attribute__((constructor)) static void read_settings(void)
{
    void *frame = NULL;
    backtrace(&frame, 1); /* The first loads a library. */
    owner = getpid();
    rank = number_from("OMPI_COMM_WORLD_RANK", 0);
    chosen = rank == number_from("RDMUD_SWEEP_RANK", rank) ? getenv("RDMUD_SWEEP_SITE") : NULL;
    first_failing = number_from("RDMUD_SWEEP_FROM", 1);
    failing_count = number_from("RDMUD_SWEEP_TIMES", 1);
    forced_error = (int) number_from("RDMUD_SWEEP_ERROR", 0);
}

/* The library of rdmud's that holds the address, or NULL. Every malloc asks, and dladdr is slow. */
static const struct link_map *library_of(void *address)
{
#if __GLIBC_PREREQ(2, 35)
    struct dl_find_object object;
    struct link_map *map = 0 == _dl_find_object(address, &object) ? object.dlfo_link_map : NULL;
#else
    struct link_map *map = NULL;
    dladdr1(address, &(Dl_info){0}, (void **) &map, RTLD_DL_LINKMAP);
#endif
    return NULL != map && NULL != strstr(basename(map->l_name), "rdmud") ? map : NULL;
}

static void *caller_of(void *caller)
{
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    for (int i = 0; i + 1 < count; i++) {
        if (caller == frames[i]) {
            return NULL == library_of(frames[i + 1]) ? NULL : frames[i + 1];
        }
    }
    return NULL;
}

/* An offset is that of the call, just before the return address. */
static void name_site(site_t *site)
{
    int used = snprintf(site->name, sizeof(site->name), "%s", site->call);
    for (int i = 0; i < 2 && NULL != site->callers[i]; i++) {
        const struct link_map *map = library_of(site->callers[i]);
        used += snprintf(site->name + used, sizeof(site->name) - used, "@%.40s+%#lx",
                         basename(map->l_name), (uintptr_t) site->callers[i] - 1 - map->l_addr);
    }
    site->is_chosen = NULL != chosen && 0 == strncmp(site->name, chosen, strlen(chosen));
}

site_t *faults_site(const char *call, void *caller)
{
    if (0 == owner || NULL == library_of(caller)) {
        return NULL;
    }
    void *outer = caller_of(caller);
    pthread_mutex_lock(&lock);
    site_t *site = sites;
    while (site < sites + site_count
           && (call != site->call || caller != site->callers[0] || outer != site->callers[1])) {
        site++;
    }
    if (sites + site_count == site) {
        if (MOST_SITES == ++site_count) {
            abort();
        }
        *site = (site_t){.call = call, .callers = {caller, outer}};
        name_site(site);
    }
    pthread_mutex_unlock(&lock);
    return site;
}

static FILE *create(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", getenv("RDMUD_STRICT_FOLDER"), name);
    FILE *file = fopen(path, "ae");
    if (NULL == file) {
        perror(path);
        abort();
    }
    return file;
}

bool faults_strike(site_t *site, int usual_error)
{
    if (NULL == site) {
        return false;
    }
    site->count++;
    long failed_before = site->is_chosen ? ++chosen_calls - first_failing : -1;
    if (failed_before < 0 || (0 != failing_count && failed_before >= failing_count)) {
        return false;
    }
    int error = 0 != forced_error ? forced_error : usual_error;
    if (0 == failed_before) {
        FILE *note = create("injected");
        fprintf(note, "%s\n", strerror(error));
        fclose(note);
    }
    errno = error;
    return true;
}

void faults_remember(const site_t *site, const char *kind, uintptr_t thing)
{
    if (NULL == site) {
        return;
    }
    pthread_mutex_lock(&lock);
    if (NULL == spare_things) {
        if (MOST_THINGS == thing_count) {
            abort();
        }
        spare_things = &things[thing_count++];
    }
    thing_t *entry = spare_things;
    spare_things = entry->next;
    *entry = (thing_t){buckets[thing % BUCKETS], kind, thing, site};
    buckets[thing % BUCKETS] = entry;
    pthread_mutex_unlock(&lock);
}

const site_t *faults_forget(const char *kind, uintptr_t thing)
{
    if (NULL == buckets[thing % BUCKETS]) {
        return NULL;
    }
    pthread_mutex_lock(&lock);
    thing_t *first = buckets[thing % BUCKETS];
    thing_t **place = &first;
    while (NULL != *place && (thing != (*place)->value || 0 != strcmp(kind, (*place)->kind))) {
        place = &(*place)->next;
    }
    thing_t *entry = *place;
    const site_t *site = NULL;
    if (NULL != entry) {
        site = entry->site;
        *place = entry->next;
        entry->next = spare_things;
        spare_things = entry;
    }
    buckets[thing % BUCKETS] = first;
    pthread_mutex_unlock(&lock);
    return site;
}

__attribute__((destructor)) static void report(void)
{
    if (owner != getpid()) {
        return;
    }
    for (int i = 0; i < BUCKETS; i++) {
        for (const thing_t *thing = buckets[i]; NULL != thing; thing = thing->next) {
            fprintf(stderr, "sweep: leaked %s from %s\n", thing->kind, thing->site->name);
        }
    }
    char name[32];
    snprintf(name, sizeof(name), "sites.%ld", rank);
    FILE *file = create(name);
    for (const site_t *site = sites; site < sites + site_count; site++) {
        fprintf(file, "%ld %s\n", (long) site->count, site->name);
    }
    fclose(file);
}
