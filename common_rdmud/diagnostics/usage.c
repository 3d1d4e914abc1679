#include "common_rdmud/diagnostics/usage.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/runtime/transport.h"
#include "core/engine.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum path {
    PATH_SELF,
    PATH_SHM,
    PATH_UDP,
    PATH_UD,
    PATH_SRD,
    PATH_RC,
    PATH_COUNT
} path_t;

typedef struct tally {
    size_t smallest;
    size_t largest;
    uint64_t count;
    uint64_t bytes;
} tally_t;

static rdmud_lock_t lock;
static tally_t tallies[PATH_COUNT][RDMUD_PROTOCOL_COUNT];

static path_t path_to(rdmud_context_t *context, const rdmud_peer_t *peer)
{
    rdmud_lock(&context->lock);
    rdmud_peer_way_t way = rdmud_peer_way(peer);
    rdmud_unlock(&context->lock);
    if (way.is_connected) {
        return PATH_RC;
    }
    if (way.link->is_reliable) {
        return PATH_SRD;
    }
    return RDMUD_FABRIC_UDP == way.link->address.fabric ? PATH_UDP : PATH_UD;
}

void rdmud_usage_add(rdmud_context_t *context, const rdmud_peer_t *peer, bool is_self,
                     rdmud_protocol_t protocol, size_t length)
{
    path_t local = is_self ? PATH_SELF : PATH_SHM;
    tally_t *tally = &tallies[NULL == peer ? local : path_to(context, peer)][protocol];
    rdmud_lock(&lock);
    tally->smallest = 0 == tally->count++ ? length : RDMUD_MIN(tally->smallest, length);
    tally->largest = RDMUD_MAX(tally->largest, length);
    tally->bytes += length;
    rdmud_unlock(&lock);
}

void rdmud_usage_report(void)
{
    static const char *const paths[] = {"self", "shm", "udp", "ud", "srd", "rc"};
#define TEXT(name, text) text,
    static const char *const protocols[] = {RDMUD_PROTOCOLS(TEXT)};
    for (int path = 0; path < PATH_COUNT; path++) {
        for (int protocol = 0; protocol < RDMUD_PROTOCOL_COUNT; protocol++) {
            const tally_t *tally = &tallies[path][protocol];
            if (0 != tally->count) {
                rdmud_print_line(
                    "rdmud-sizes: rank=%u path=%s protocol=%s sizes=%zu-%zu count=%" PRIu64
                    " bytes=%" PRIu64 "",
                    OPAL_PROC_MY_NAME.vpid, paths[path], protocols[protocol], tally->smallest,
                    tally->largest, tally->count, tally->bytes);
            }
        }
    }
    memset(tallies, 0, sizeof(tallies));
}
