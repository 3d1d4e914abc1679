#include "common_rdmud/ompi/directory.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/params.h"
#include "common_rdmud/runtime/lock.h"
#include "core/wire.h"
#include "link/discovery/pairing.h"

#include "opal/class/opal_hash_table.h"
#include "opal/mca/hwloc/hwloc-internal.h"

#include <stdio.h>
#include <string.h>

#define MODEX_KEY "rdmud"

enum {
    KEY_SIZE = 32
};

/* `wire_version` stays first in every version; a process with the other byte order reads it as
 * another version. */
typedef struct head {
    uint32_t wire_version;
    uint32_t key;
    uint32_t has_helper;
    uint16_t context_count;
    uint16_t address_count;
    uint8_t port_marks[RDMUD_MAX_LINKS];
    rdmud_stack_t stack;
} head_t;

/* A process publishes one head_t, followed by one of these for each context. The unused addresses
 * are left out. */
typedef struct endpoints {
    rdmud_shm_address_t shm; /* all zero if it has no ring */
    rdmud_address_t addresses[RDMUD_MAX_LINKS];
} endpoints_t;

/* The part of a process's record that concerns one context. */
typedef struct record {
    head_t head;
    endpoints_t endpoints;
} record_t;

static rdmud_stack_t own_stack;

/* Open MPI 5 closes the components with the last MPI session and opens them for the next, in step
 * on all ranks of a job. PMIx would then answer from its cache with a peer's old record, so each
 * opening has a key of its own. */
static unsigned closings;

static void name_key(char key[KEY_SIZE], unsigned opening)
{
    (void) snprintf(key, KEY_SIZE, 0 == opening ? MODEX_KEY : MODEX_KEY ".%u", opening);
}

static size_t endpoints_size(const head_t *head)
{
    return offsetof(endpoints_t, addresses) + head->address_count * sizeof(rdmud_address_t);
}

static size_t endpoints_offset(const head_t *head, int context)
{
    return sizeof(*head) + (size_t) context * endpoints_size(head);
}

int rdmud_directory_publish(const rdmud_context_t *contexts, int count, uint32_t key)
{
    own_stack = rdmud_own_stack();
    head_t head = {.wire_version = RDMUD_WIRE_VERSION,
                   .key = key,
                   .has_helper = RDMUD_PROGRESS_AUTO == rdmud_params.progress,
                   .context_count = (uint16_t) count,
                   .address_count = (uint16_t) contexts->open.count,
                   .stack = own_stack};
    uint8_t bytes[sizeof(head) + RDMUD_MAX_CONTEXTS * sizeof(endpoints_t)] = {0};
    for (int i = 0; i < head.address_count; i++) {
        head.port_marks[i] = rdmud_port_mark(&contexts->open.ports[i]);
    }
    memcpy(bytes, &head, sizeof(head));
    for (const rdmud_context_t *context = contexts; context < contexts + count; context++) {
        endpoints_t endpoints = {.shm.ring_bytes = 0};
        if (context->has_shm) {
            endpoints.shm = context->shm.address;
        }
        for (int i = 0; i < head.address_count; i++) {
            endpoints.addresses[i] = context->open.links[i]->address;
        }
        memcpy(bytes + endpoints_offset(&head, context->index), &endpoints, endpoints_size(&head));
    }
    size_t size = endpoints_offset(&head, count);
    char own_job_key[KEY_SIZE];
    name_key(own_job_key, closings);
    int status = rdmud_modex_publish(own_job_key, bytes, size);
    /* Other jobs do not know how often this one has closed, and ask for the first key. */
    return OPAL_SUCCESS == status && 0 != closings ? rdmud_modex_publish(MODEX_KEY, bytes, size)
                                                   : status;
}

/* Asking for a record that does not exist can block for seconds, and each BTL module would ask
 * again, so such processes are remembered. The modules ask one after the other, so it is enough to
 * remember the processes of the latest job. */
static struct {
    rdmud_lock_t lock;
    opal_jobid_t job;
    opal_hash_table_t *names;
} absent;

static void forget_absent(void)
{
    if (NULL != absent.names) {
        OBJ_RELEASE(absent.names);
        absent.names = NULL;
    }
}

static void note_absent(opal_process_name_t name)
{
    rdmud_lock(&absent.lock);
    if (NULL == absent.names || name.jobid != absent.job) {
        forget_absent();
        absent.job = name.jobid;
        absent.names = OBJ_NEW(opal_hash_table_t);
        if (NULL != absent.names && OPAL_SUCCESS != opal_hash_table_init(absent.names, 1)) {
            forget_absent();
        }
    }
    if (NULL != absent.names) {
        (void) opal_hash_table_set_value_uint64(absent.names, rdmud_name_of(name), &absent);
    }
    rdmud_unlock(&absent.lock);
}

static bool fetch_once(opal_process_name_t name, void **data, size_t *size)
{
    void *mark = NULL;
    rdmud_lock(&absent.lock);
    if (NULL != absent.names) {
        (void) opal_hash_table_get_value_uint64(absent.names, rdmud_name_of(name), &mark);
    }
    rdmud_unlock(&absent.lock);
    char key[KEY_SIZE];
    name_key(key, OPAL_PROC_MY_NAME.jobid == name.jobid ? closings : 0);
    if (NULL == mark
        && OPAL_SUCCESS
               == rdmud_modex_fetch(key, &name, rdmud_params.contact_timeout, data, size)) {
        return true;
    }
    note_absent(name);
    return false;
}

void rdmud_directory_close(void)
{
    forget_absent();
    closings++;
}

/* A peer that published nothing gives a record with no address. Returns false for one that this
 * version cannot read. */
static bool fetch(const rdmud_context_t *context, const opal_proc_t *proc, record_t *record)
{
    memset(record, 0, sizeof(*record));
    void *data = NULL;
    size_t size = 0;
    if (!fetch_once(proc->proc_name, &data, &size)) {
        return true;
    }
    head_t *head = &record->head;
    memcpy(head, data, RDMUD_MIN(size, sizeof(*head)));
    bool is_readable = RDMUD_WIRE_VERSION == head->wire_version
                       && head->address_count <= RDMUD_MAX_LINKS
                       && size == endpoints_offset(head, head->context_count);
    if (is_readable && rdmud_params.contexts != head->context_count) {
        char host[RDMUD_TEXT_SIZE];
        rdmud_host_name(proc, host, sizeof(host));
        RDMUD_FATAL("unequal-contexts", rdmud_params.contexts, host, proc->proc_name.vpid,
                    head->context_count);
    }
    if (is_readable) {
        memcpy(&record->endpoints, (uint8_t *) data + endpoints_offset(head, context->index),
               endpoints_size(head));
    }
    free(data);
    return is_readable;
}

bool rdmud_directory_find_shm(const rdmud_context_t *context, const opal_proc_t *proc,
                              rdmud_shm_address_t *address)
{
    record_t record;
    if (!OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags) || !fetch(context, proc, &record)) {
        return false;
    }
    *address = record.endpoints.shm;
    return 0 != record.endpoints.shm.ring_bytes;
}

_Static_assert((int) RDMUD_MAX_PAIRS <= (int) RDMUD_MAX_PATHS
                   && (int) RDMUD_MAX_LINKS <= (int) RDMUD_MAX_PORTS,
               "the engine takes every pair, and every link can be paired");

static void fill_contact(const rdmud_open_ports_t *open, const opal_proc_t *proc,
                         const record_t *record, rdmud_contact_t *contact)
{
    rdmud_name_t name = rdmud_name_of(proc->proc_name);
    bool is_neighbour = proc == opal_proc_local_get() || OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags);
    rdmud_pairing_t pairing = {
        .ours = open->ports,
        .our_count = open->count,
        .theirs = record->endpoints.addresses,
        .their_count = record->head.address_count,
        .their_marks = record->head.port_marks,
        .same_host = is_neighbour,
        .same_stack = rdmud_is_same_stack(&own_stack, &record->head.stack, is_neighbour),
        .we_lead = rdmud_name_of(OPAL_PROC_MY_NAME) < name};
    rdmud_pair_ports(&pairing);
    int most_rails = proc == opal_proc_local_get() ? 1 : rdmud_params.max_rails;
    *contact = (rdmud_contact_t){.name = name,
                                 .key = record->head.key,
                                 .always_answers = 0 != record->head.has_helper,
                                 .path_count = pairing.count,
                                 .rail_count = RDMUD_MIN(pairing.rail_count, most_rails)};
    for (int i = 0; i < pairing.count; i++) {
        const rdmud_pair_t *pair = &pairing.pairs[i];
        contact->paths[i] = (rdmud_candidate_t){open->links[pair->ours],
                                                pairing.theirs[pair->theirs], pair->is_last_resort};
    }
}

static void append_address(char *list, size_t size, const rdmud_address_t *address)
{
    char text[RDMUD_TEXT_SIZE];
    rdmud_address_print(address, text);
    size_t used = strlen(list);
    (void) snprintf(list + used, size - used, "%s%s", 0 == used ? "" : "; ", text);
}

static void explain_no_path(const rdmud_open_ports_t *open, const char *host, uint32_t rank,
                            const record_t *record)
{
    char ours[4 * RDMUD_TEXT_SIZE] = "";
    char theirs[4 * RDMUD_TEXT_SIZE] = "";
    for (int i = 0; i < open->count; i++) {
        append_address(ours, sizeof(ours), &open->links[i]->address);
    }
    for (int i = 0; i < record->head.address_count; i++) {
        append_address(theirs, sizeof(theirs), &record->endpoints.addresses[i]);
    }
    RDMUD_HELP("no-path", ours, host, rank,
               '\0' == theirs[0] ? "none: rdmud is not running there" : theirs);
}

bool rdmud_directory_find(const rdmud_context_t *context, const opal_proc_t *proc,
                          bool must_explain, rdmud_contact_t *contact)
{
    const rdmud_open_ports_t *open = &context->open;
    uint32_t rank = proc->proc_name.vpid;
    record_t record;
    char host[RDMUD_TEXT_SIZE];
    if (!fetch(context, proc, &record)) {
        rdmud_host_name(proc, host, sizeof(host));
        RDMUD_HELP("wire-version", RDMUD_WIRE_VERSION, host, record.head.wire_version);
        return false;
    }
    fill_contact(open, proc, &record, contact);
    if (0 == contact->path_count) {
        rdmud_log(RDMUD_LOG_PEERS, "rank %u has no port that matches ours", rank);
        if (must_explain) {
            rdmud_host_name(proc, host, sizeof(host));
            explain_no_path(open, host, rank, &record);
        }
        return false;
    }
    const rdmud_candidate_t *first = contact->paths;
    rdmud_log(RDMUD_LOG_PEERS, "rank %u is reached through %s, MTU %u; paths: %d, rails: %d", rank,
              rdmud_port_of(open, first->link)->name,
              RDMUD_MIN(first->address.mtu, first->link->address.mtu), contact->path_count,
              contact->rail_count);
    return true;
}
