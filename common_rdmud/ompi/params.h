/* The parameters that the components share. param.h explains the form of the table. */
#ifndef RDMUD_PARAMS_H
#define RDMUD_PARAMS_H

#include "common_rdmud/ompi/param.h"
#include "core/engine.h"
#include "link/port.h"

#include <limits.h>

enum {
    RDMUD_LINK_AUTO,
    RDMUD_LINK_VERBS,
    RDMUD_LINK_UDP
};
enum {
    RDMUD_PROGRESS_AUTO,
    RDMUD_PROGRESS_MANUAL
};
enum {
    RDMUD_BIND_WITH_RANK,
    RDMUD_BIND_TO_HWTHREAD,
    RDMUD_BIND_TO_CORE
};

enum {
    RDMUD_MAX_CONTEXTS = 16
};

/* clang-format off */
#define RDMUD_PARAMS(X) \
    X(CHOICE, link, 1, "auto", ("auto, verbs, udp"), \
      "What carries the traffic. auto takes verbs, and UDP where verbs is missing or does not reach") \
    X(PORT_LIST, if_include, 1, "", (), "Use only these ports") \
    X(PORT_LIST, if_exclude, 1, "", (), "Do not use these ports") \
    X(NUMBER, rc_max, 2, "64", (0, 4096), \
      "Most RC connections that a process holds, for its busiest peers; 0 keeps everything on " \
      "datagrams, without RDMA") \
    X(LEVEL, report, 2, "0", (0, 2), \
      "1: at finalize each rank prints one line of counters to stderr. 2: also the path and " \
      "protocol of each range of sizes, and the peers that differ from the rest") \
    X(SWITCH, summary, 2, "0", (), \
      "At finalize rank 0 prints a few lines on the whole job: its links, the share moved by " \
      "RDMA, loss, and what deserves attention") \
    X(LEVEL, verbose, 2, "0", (0, 100), \
      "1: log each port, and why it is or is not used. 2: also the path to each peer") \
    X(CHOICE, progress, 3, "auto", ("auto, manual"), \
      "auto: a helper thread resends, acknowledges and moves the MTL's messages while the " \
      "program is outside MPI. manual: only MPI calls do") \
    X(RANGE, udp_port_range, 3, "", (1, 65535), \
      "UDP ports to listen on, for firewalls; each context of each rank needs one. Empty: any") \
    X(TIME, contact_timeout, 3, "60", (0, 86400), \
      "Seconds that a peer may leave the first packet unanswered before the job ends; " \
      "0: no limit") \
    X(TIME, silence_warning, 4, "120", (0, 86400), \
      "Seconds that a peer may stay silent before one warning; rdmud keeps trying. 0: never warn") \
    X(TIME, silence_timeout, 4, "0", (0, 86400), \
      "Seconds that a peer may leave packets unanswered before the job ends; 0: no limit") \
    X(TIME, finalize_timeout, 5, "2000", (1, 86400000), \
      "Milliseconds that finalize waits for a silent peer's last acknowledgement. Without " \
      "mpirun or its final fence, at least contact_timeout") \
    X(TIME, min_timeout, 5, "100", (10, 1000000), \
      "Microseconds, at least, beyond the measured round trip before a packet is sent again " \
      "unprompted") \
    X(TIME, max_timeout, 5, "250", (1, 60000), \
      "Milliseconds at which the back-off between resends stops") \
    X(TIME, progress_interval, 5, "1000", (50, 1000000), \
      "Microseconds, give or take half, from the program's last progress until the helper thread " \
      "takes over. During a long ping-pong they grow up to eightfold") \
    X(CHOICE, helper_binding, 4, "rank", ("rank, hwthread, core"), \
      "Where the helper thread runs: where its rank does, or on the nearest hardware thread or " \
      "core that no rank of the job uses. The same on every rank") \
    X(SWITCH, shm, 4, "1", (), \
      "MTL: use shared memory within a host. 0 sends that traffic through the port") \
    X(NUMBER, shm_size, 5, "256k", (16 << 10, 1 << 30), \
      "MTL: bytes of each process's shared-memory queue, rounded down to a power of two") \
    X(SWITCH, single_copy, 4, "1", (), \
      "MTL: within a host, copy large messages straight from the sender's memory where allowed") \
    X(NUMBER, contexts, 4, "1", (1, RDMUD_MAX_CONTEXTS), \
      "Independent engines in each process, among which its communicators are dealt out, so that " \
      "threads do not wait for each other. The same on every rank") \
    X(NUMBER, max_modules, 4, "8", (1, RDMUD_MAX_LINKS), \
      "Most ports to open; each is one BTL module") \
    X(NUMBER, max_rails, 4, "4", (1, RDMUD_MAX_PATHS), \
      "Most pairs of ports over which large messages to one peer are striped. The others still " \
      "take over when one fails") \
    X(NUMBER_OR_AUTO, mtu, 4, "auto", (RDMUD_MIN_MTU, RDMUD_MAX_MTU), \
      "Largest datagram payload in bytes, for a path narrower than its ports") \
    X(NUMBER, window, 5, "1024", (2, RDMUD_MAX_WINDOW), "Most packets in flight to one peer; not related to MPI windows") \
    X(NUMBER, buffer_size, 5, "2m", (64 << 10, 1 << 30), \
      "Bytes each for copies of unacknowledged sends, packets that came early, partly arrived " \
      "messages, and messages that came while the program was outside MPI") \
    X(NUMBER_OR_AUTO, traffic_class, 4, "auto", (0, 255), \
      "The traffic class or IP TOS byte of every packet: DSCP times 4. On RoCE v2, auto takes " \
      "the port's own setting, or else 106; on UDP it is 2, which turns ECN on; elsewhere 0") \
    X(NUMBER, udp_buffer, 4, "4m", (4096, 1 << 30), \
      "Bytes of socket buffer to ask for; net.core.rmem_max and wmem_max cap it") \
    X(SWITCH, udp_offload, 5, "1", (), "Use UDP segmentation and receive offload where they work") \
    X(NUMBER_OR_AUTO, gid_index, 4, "auto", (0, 65535), \
      "Verbs: the GID table entry to use. auto takes the most routable") \
    X(NUMBER_OR_AUTO, pkey, 4, "auto", (1, 0xffff), \
      "Verbs: the partition key, by value. auto takes the port's first full membership") \
    X(NUMBER, service_level, 4, "0", (0, 15), "Verbs: the service level") \
    X(NUMBER, source_path_bits, 6, "0", (0, 127), \
      "Verbs: which of an InfiniBand port's LIDs to send from") \
    X(NUMBER_OR_AUTO, qkey, 6, "auto", (0, 0x7fffffff), \
      "Verbs: the Q_Key, the same on every rank. auto derives one from the job") \
    X(NUMBER, start_psn, 6, "0", (0, 0xffffff), "Verbs: the first packet sequence number") \
    X(NUMBER, send_depth, 5, "128", (2, 1 << 16), "Verbs: slots in the send queue") \
    X(NUMBER, receive_depth, 5, "512", (2, 1 << 16), "Verbs: receive buffers") \
    X(NUMBER, repost_watermark, 6, "32", (1, 1 << 16), \
      "Verbs: free receive buffers that are posted again together") \
    X(NUMBER_OR_AUTO, cq_size, 6, "auto", (4, 1 << 22), \
      "Verbs: entries in the completion queue. auto is what the two queues need") \
    X(NUMBER_OR_AUTO, inline_size, 6, "auto", (0, 4096), \
      "Verbs: largest packet, in bytes, to send inline. auto probes the device") \
    X(NUMBER_OR_AUTO, relaxed_ordering, 5, "auto", (0, 1), \
      "Verbs: let the adapter reorder its PCIe accesses to memory that peers cannot write. auto " \
      "does so on AMD processors") \
    X(NUMBER, rc_threshold, 5, "256", (1, 1 << 24), \
      "Packets of recent traffic with which a peer earns a connection") \
    X(TIME, rc_half_life, 6, "1000", (1, 3600000), \
      "Milliseconds of communication after which traffic counts half towards rc_threshold") \
    X(CHOICE, rc_mode, 5, "auto", ("auto, send, write"), \
      "How messages cross a connection: by SEND, or by RDMA write with immediate. auto sends, " \
      "and so does iWARP. With write, each connection has its own receive buffers") \
    X(NUMBER, rc_send_depth, 6, "64", (4, 1 << 14), "Slots in the send queue of a connection") \
    X(NUMBER, rc_receive_depth, 6, "24", (4, 1 << 14), \
      "Receive buffers of a connection that has its own") \
    X(SWITCH, srq, 5, "1", (), \
      "Share receive buffers among connections, where the device has shared receive queues") \
    X(NUMBER, srq_depth, 6, "256", (8, 1 << 16), "Receive buffers in the shared queue of a port") \
    X(NUMBER, segment_size, 5, "1m", (8, RDMUD_MAX_SEGMENT), \
      "Bytes at which a put or a get is cut, if the device's own limit is not lower") \
    X(SWITCH, rcache, 4, "1", (), \
      "Keep memory pinned between messages. 0 pins it for each, which is safe even if the " \
      "program unmaps memory by raw system calls") \
    X(LONG_NUMBER, rcache_size, 5, "1g", (0, 1LL << 50), \
      "Most bytes that rcache keeps pinned; 0: no limit") \
    X(SWITCH, srd, 5, "1", (), \
      "On EFA, use SRD and its RDMA in place of UD. The same on every rank") \
    X(SWITCH, gpu_direct, 5, "0", (), \
      "Let the adapter read and write a GPU's memory, where that can be pinned and odp is 0. " \
      "It has not run on hardware") \
    X(SWITCH, odp, 5, "0", (), "Use on-demand paging, where the device offers it, and pin nothing")
/* clang-format on */

typedef struct rdmud_params {
    RDMUD_PARAMS(RDMUD_PARAM_FIELD)
    bool link_was_set; /* by the user, if only to "auto" */
} rdmud_params_t;

extern rdmud_params_t rdmud_params;

/* Registers each as common_rdmud_NAME, with the synonyms btl_rdmud_NAME and mtl_rdmud_NAME. */
void rdmud_params_register(void);

/* Fills rdmud_params, or ends the job as rdmud_param_read does. */
void rdmud_params_read(const char *framework);

/* The value of `link`: "auto", "verbs" or "udp". */
const char *rdmud_params_link_name(const rdmud_params_t *params);

rdmud_link_settings_t rdmud_params_for_links(rdmud_name_t self);

#endif
