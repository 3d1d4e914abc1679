/* What a peer published through the modex: reading the record, pairing its addresses with ours,
 * attaching to its ring, and talking to it. The input describes this process, then the peer's
 * record is what the product would publish for another such process, spoilt; or the input's own
 * bytes. */
#include "tests/fuzz/fuzz.h"

#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/ompi/params.h"
#include "link/address.h"
#include "link/discovery/pairing.h"
#include "tests/fuzz/void.h"
#include "tests/sim/check.h"
#include "tests/sim/heap.h"

#include <stdio.h>
#include <unistd.h>

enum {
    CONTEXTS = 2,
    KEY = 77,
};

typedef struct process {
    rdmud_context_t contexts[CONTEXTS];
    rdmud_link_t links[RDMUD_MAX_LINKS];
} process_t;

static process_t ours, theirs;
static opal_proc_t peer;
static uint8_t record[4096];
static size_t record_size;
static void *lent; /* the copy that the product has fetched */

int rdmud_modex_publish(const char *key, void *data, size_t size)
{
    (void) key;
    FUZZ_CHECK(size <= sizeof(record));
    memcpy(record, data, record_size = size);
    return OPAL_SUCCESS;
}

int rdmud_modex_fetch(const char *key, const opal_process_name_t *name, int seconds, void **data,
                      size_t *size)
{
    (void) key;
    (void) seconds;
    (void) name;
    *data = lent = memcpy(malloc(record_size), record, *size = record_size);
    return OPAL_SUCCESS;
}

void rdmud_host_name(const opal_proc_t *proc, char *text, size_t size)
{
    (void) proc;
    (void) snprintf(text, size, "peer");
}

/* From so few that two of them often have something in common. */
static rdmud_address_t draw_address(fuzz_input_t *input)
{
    static const uint8_t hosts[][RDMUD_HOST_SIZE] = {{[10] = 0xff, 0xff, 10},
                                                     {[10] = 0xff, 0xff, 10, 1},
                                                     {[10] = 0xff, 0xff, 127},
                                                     {[10] = 0xff, 0xff, 169, 254},
                                                     {0xfe, 0x80},
                                                     {0xfd},
                                                     {0}};
    uint8_t bits = fuzz_byte(input);
    rdmud_address_t address = {.port = 1,
                               .fabric = RDMUD_FABRIC_UDP + bits % 4,
                               .lid = RDMUD_FABRIC_INFINIBAND == RDMUD_FABRIC_UDP + bits % 4,
                               .pkey = 0 != (bits & 4) ? 0xffff : 0x7fff,
                               .mtu = 0 != (bits & 8) ? 1472 : 4096,
                               .prefix_bits = 0 != (bits & 16) ? 64 : 120};
    memcpy(address.host, hosts[fuzz_below(input, SIM_COUNT(hosts))], RDMUD_HOST_SIZE);
    address.host[RDMUD_HOST_SIZE - 1] = bits >> 5;
    return address;
}

static void draw_process(process_t *process, fuzz_input_t *input)
{
    rdmud_open_ports_t *open = &process->contexts->open;
    open->count = open->module_count = 1 + fuzz_below(input, RDMUD_MAX_LINKS);
    for (int i = 0; i < open->count; i++) {
        rdmud_address_t address = draw_address(input);
        open->ports[i] = (rdmud_port_t){
            .kind = RDMUD_FABRIC_UDP == address.fabric ? RDMUD_PORT_UDP : RDMUD_PORT_VERBS,
            .name = {(char) fuzz_below(input, 8)},
            .interface = {(char) fuzz_below(input, 4)},
            .megabits = address.mtu,
            .address = address};
        process->links[i] = fuzz_lossy_link(address);
        open->links[i] = &process->links[i];
    }
    process->contexts[1].index = 1;
    process->contexts[1].open = *open;
}

static void draw_record(fuzz_input_t *input)
{
    static rdmud_shm_t ring;
    char why_not[RDMUD_TEXT_SIZE];
    FUZZ_CHECK(NULL != ring.ring.segment || rdmud_shm_open(&ring, RDMUD_SHM_MIN_RING, why_not));
    uint8_t how = fuzz_byte(input);
    theirs.contexts->has_shm = 0 != (how & 16);
    theirs.contexts->shm = ring;
    FUZZ_CHECK(OPAL_SUCCESS
               == rdmud_directory_publish(theirs.contexts, 0 != (how & 32) ? CONTEXTS : 1, KEY));
    if (0 == how % 4) {
        record_size = RDMUD_MIN(input->size, sizeof(record));
        fuzz_take(input, record, record_size);
    }
    while (0 != input->size) {
        size_t start = fuzz_scaled(input, 11) % record_size;
        fuzz_spoil(input, record + start, record_size - start);
    }
}

static void check_contact(const rdmud_contact_t *contact)
{
    FUZZ_CHECK(contact->path_count >= 1 && contact->path_count <= RDMUD_MAX_PATHS);
    FUZZ_CHECK(contact->rail_count >= 1 && contact->rail_count <= contact->path_count);
    for (int i = 0; i < contact->path_count; i++) {
        const rdmud_candidate_t *path = &contact->paths[i];
        /* A record may claim our network stack, whatever Open MPI says of its host. */
        bool same_host = true;
        int affinity = rdmud_address_affinity(&path->link->address, &path->address, same_host);
        FUZZ_CHECK(affinity > 0);
        FUZZ_CHECK(affinity
                   == rdmud_address_affinity(&path->address, &path->link->address, same_host));
        for (int other = 0; other < i && i < contact->rail_count; other++) {
            FUZZ_CHECK(path->link != contact->paths[other].link);
        }
    }
}

/* Sends, and stays unanswered for long enough to try every path. */
static void talk(const rdmud_open_ports_t *open, const rdmud_contact_t *contact)
{
    static const uint8_t data[5000];
    rdmud_engine_t *engine = fuzz_create_engine();
    for (int i = 0; i < open->count; i++) {
        rdmud_engine_add_link(engine, open->links[i]);
    }
    rdmud_peer_t *connected = NULL;
    rdmud_send_t send = {.pieces = {{data, sizeof(data)}}};
    if (0 == rdmud_engine_connect(engine, contact, &connected)) {
        FUZZ_CHECK(rdmud_send_post(engine, connected, &send, RDMUD_SECOND));
        for (int round = 1; round <= 12; round++) {
            rdmud_engine_flush(engine, RDMUD_SECOND * (rdmud_time_t) round);
        }
    }
    rdmud_engine_destroy(engine);
}

static void attach(rdmud_shm_address_t address)
{
    address.pid = getpid(); /* a test has no business with other processes */
    rdmud_shm_peer_t shm;
    char why_not[RDMUD_TEXT_SIZE];
    if (rdmud_shm_attach(&shm, &address, why_not)) {
        FUZZ_CHECK(RDMUD_SHM_MIN_RING == shm.ring.bytes);
        rdmud_shm_detach(&shm);
    }
}

static void meet_peer(void *argument)
{
    const rdmud_context_t *context = argument;
    rdmud_shm_address_t address;
    if (rdmud_directory_find_shm(context, &peer, &address)) {
        attach(address);
    }
    rdmud_contact_t contact;
    if (rdmud_directory_find(context, &peer, true, &contact)) {
        check_contact(&contact);
        talk(&context->open, &contact);
    }
}

/* Each side pairs the ports on its own, and they must agree on the order. */
static void check_agreement(bool same_host, bool same_stack)
{
    const process_t *sides[] = {&ours, &theirs};
    rdmud_address_t addresses[2][RDMUD_MAX_LINKS];
    uint8_t marks[2][RDMUD_MAX_LINKS];
    rdmud_pairing_t pairings[2];
    for (int side = 0; side < 2; side++) {
        const rdmud_open_ports_t *own = &sides[side]->contexts->open;
        const rdmud_open_ports_t *other = &sides[!side]->contexts->open;
        for (int i = 0; i < other->count; i++) {
            addresses[side][i] = other->ports[i].address;
            marks[side][i] = rdmud_port_mark(&other->ports[i]);
        }
        pairings[side] = (rdmud_pairing_t){.ours = own->ports,
                                           .our_count = own->count,
                                           .theirs = addresses[side],
                                           .their_count = other->count,
                                           .their_marks = marks[side],
                                           .same_host = same_host,
                                           .same_stack = same_stack,
                                           .we_lead = 0 == side};
        rdmud_pair_ports(&pairings[side]);
    }
    FUZZ_CHECK(pairings[0].count == pairings[1].count);
    for (int i = 0; i < pairings[0].count; i++) {
        FUZZ_CHECK(pairings[0].pairs[i].ours == pairings[1].pairs[i].theirs
                   && pairings[0].pairs[i].theirs == pairings[1].pairs[i].ours);
    }
}

void fuzz_one(fuzz_input_t *input)
{
    uint8_t bits = fuzz_byte(input);
    peer.proc_name = (opal_process_name_t){.jobid = 1, .vpid = 1};
    peer.proc_flags = 0 != (bits & 1) ? OPAL_PROC_ALL_LOCAL : 0;
    rdmud_params.contexts = 0 != (bits & 2) ? CONTEXTS : 1;
    rdmud_params.max_rails = 1 + bits / 32;
    draw_process(&ours, input);
    draw_process(&theirs, input);
    check_agreement(0 != (bits & 1), 0 != (bits & 128));
    draw_record(input);
    const char *topic =
        fuzz_catch_fatal(meet_peer, &ours.contexts[bits / 4 % rdmud_params.contexts]);
    if (NULL != topic) {
        FUZZ_CHECK(0 == strcmp(topic, "unequal-contexts"));
        free(lent);
    }
    FUZZ_CHECK(0 == sim_heap.blocks);
}

void fuzz_make_seeds(void)
{
    fuzz_add_random_seeds(100, 120);
}
