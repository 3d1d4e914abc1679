#include "common_rdmud/directory.h"

#include "common_rdmud/lock.h"
#include "common_rdmud/messages.h"
#include "common_rdmud/params.h"
#include "core/wire.h"

#include "opal/class/opal_hash_table.h"
#include "opal/mca/hwloc/hwloc-internal.h"

#include <stdio.h>
#include <string.h>

#define MODEX_KEY "rdmud"

/* Published up to its last address. `wire_version` stays first in every version; a process with
 * the other byte order reads it as another version. */
typedef struct record {
    uint32_t wire_version;
    uint32_t key;
    rdmud_shm_address_t shm; /* all zero if it has no ring */
    uint16_t has_helper;
    uint16_t address_count;
    rdmud_address_t addresses[RDMUD_MAX_LINKS];
} record_t;

static size_t published_size(const record_t *record)
{
    return offsetof(record_t, addresses) + record->address_count * sizeof(rdmud_address_t);
}

int rdmud_directory_publish(const rdmud_open_ports_t *open, uint32_t key,
                            const rdmud_shm_address_t *shm)
{
    record_t record = {.wire_version = RDMUD_WIRE_VERSION,
                       .key = key,
                       .has_helper = RDMUD_PROGRESS_AUTO == rdmud_params.progress,
                       .address_count = (uint16_t) open->count};
    if (NULL != shm) {
        record.shm = *shm;
    }
    for (int i = 0; i < open->count; i++) {
        record.addresses[i] = open->links[i]->address;
    }
    return rdmud_modex_publish(MODEX_KEY, &record, published_size(&record));
}

/* Asking for a record that does not exist can block for seconds, and each module would ask. */
static struct {
    rdmud_lock_t lock;
    opal_hash_table_t *names;
} absent;

static bool fetch_once(const opal_proc_t *proc, void **data, size_t *size)
{
    rdmud_name_t name = rdmud_name_of(proc->proc_name);
    void *mark = NULL;
    rdmud_lock(&absent.lock);
    if (NULL != absent.names) {
        (void) opal_hash_table_get_value_uint64(absent.names, name, &mark);
    }
    rdmud_unlock(&absent.lock);
    if (NULL == mark
        && OPAL_SUCCESS == rdmud_modex_fetch(MODEX_KEY, &proc->proc_name, data, size)) {
        return true;
    }
    rdmud_lock(&absent.lock);
    if (NULL == absent.names) {
        absent.names = OBJ_NEW(opal_hash_table_t);
        if (NULL != absent.names && OPAL_SUCCESS != opal_hash_table_init(absent.names, 1)) {
            rdmud_directory_forget();
        }
    }
    if (NULL != absent.names) {
        (void) opal_hash_table_set_value_uint64(absent.names, name, &absent);
    }
    rdmud_unlock(&absent.lock);
    return false;
}

void rdmud_directory_forget(void)
{
    if (NULL != absent.names) {
        OBJ_RELEASE(absent.names);
        absent.names = NULL;
    }
}

/* A peer that published nothing gives a record with no address. Returns false for one that this
 * version cannot read. */
static bool fetch(const opal_proc_t *proc, record_t *record)
{
    *record = (record_t){.address_count = 0};
    void *data = NULL;
    size_t size = 0;
    if (!fetch_once(proc, &data, &size)) {
        return true;
    }
    memcpy(record, data, RDMUD_MIN(size, sizeof(*record)));
    free(data);
    return RDMUD_WIRE_VERSION == record->wire_version && record->address_count <= RDMUD_MAX_LINKS
           && size == published_size(record);
}

bool rdmud_directory_find_shm(const opal_proc_t *proc, rdmud_shm_address_t *address)
{
    record_t record;
    if (!OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags) || !fetch(proc, &record)) {
        return false;
    }
    *address = record.shm;
    return 0 != record.shm.ring_bytes;
}

/* Returns the index of our port, or -1. Among equals, earlier ports win. */
static int choose_pair(const rdmud_open_ports_t *open, const opal_proc_t *proc,
                       const record_t *record, const rdmud_address_t **remote)
{
    bool same_host = proc == opal_proc_local_get() || OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags);
    int best = 0;
    int local = -1;
    for (int ours = 0; ours < open->count; ours++) {
        for (int theirs = 0; theirs < record->address_count; theirs++) {
            int affinity = rdmud_address_affinity(&open->links[ours]->address,
                                                  &record->addresses[theirs], same_host);
            if (affinity > best) {
                best = affinity;
                local = ours;
                *remote = &record->addresses[theirs];
            }
        }
    }
    return local;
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
    for (int i = 0; i < record->address_count; i++) {
        append_address(theirs, sizeof(theirs), &record->addresses[i]);
    }
    RDMUD_HELP("no-path", ours, host, rank,
               '\0' == theirs[0] ? "none: rdmud is not running there" : theirs);
}

bool rdmud_directory_find(const rdmud_open_ports_t *open, const opal_proc_t *proc, bool asked,
                          rdmud_contact_t *contact)
{
    record_t record;
    const rdmud_address_t *remote = NULL;
    bool is_readable = fetch(proc, &record);
    int local = is_readable ? choose_pair(open, proc, &record, &remote) : -1;
    if (local >= 0) {
        *contact = (rdmud_contact_t){.name = rdmud_name_of(proc->proc_name),
                                     .key = record.key,
                                     .always_answers = 0 != record.has_helper,
                                     .link = open->links[local],
                                     .address = *remote};
        rdmud_log(RDMUD_LOG_PEERS, "rank %u is reached through %s, MTU %u", proc->proc_name.vpid,
                  open->ports[local].name, RDMUD_MIN(remote->mtu, contact->link->address.mtu));
        return true;
    }
    rdmud_log(RDMUD_LOG_PEERS, "rank %u has no port that matches ours", proc->proc_name.vpid);
    if (asked || !is_readable) {
        char host[RDMUD_TEXT_SIZE];
        rdmud_host_name(proc, host, sizeof(host));
        if (is_readable) {
            explain_no_path(open, host, proc->proc_name.vpid, &record);
        } else {
            RDMUD_HELP("wire-version", RDMUD_WIRE_VERSION, host, record.wire_version);
        }
    }
    return false;
}

void rdmud_directory_describe(const rdmud_open_ports_t *open, rdmud_name_t name,
                              rdmud_path_text_t *text)
{
    *text = (rdmud_path_text_t){"unknown", "unknown", "unknown"};
    const opal_proc_t *proc = rdmud_proc_of(name);
    if (NULL == proc) {
        return;
    }
    rdmud_host_name(proc, text->remote_host, sizeof(text->remote_host));
    record_t record;
    const rdmud_address_t *remote = NULL;
    int local = fetch(proc, &record) ? choose_pair(open, proc, &record, &remote) : -1;
    if (local < 0) {
        return;
    }
    rdmud_address_print(remote, text->remote);
    const rdmud_link_t *link = open->links[local];
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(&link->address, address);
    (void) snprintf(text->local, sizeof(text->local), "%s, %s, MTU %u%s%s", open->ports[local].name,
                    address, RDMUD_MIN(link->address.mtu, remote->mtu),
                    0 == link->last_error ? "" : "; a send failed with: ",
                    0 == link->last_error ? "" : strerror(link->last_error));
}
