/* Every counter of the engine, declared once. The names are the keys of the finalize report. */
#ifndef RDMUD_COUNTERS_H
#define RDMUD_COUNTERS_H

#include <stdint.h>

#define RDMUD_COUNTERS(X)                                                                         \
    X(sent_bytes, "Bytes of messages, and of puts and gets by messages, sent; each counted once") \
    X(retransmits, "Packets sent again, probes included")                                         \
    X(rc_peers, "Other processes with which RC traffic was ever exchanged")                       \
    X(rdma_bytes, "Bytes of this process's puts and gets that the adapter moved")                 \
    X(received_bytes, "Bytes of messages, and of puts and gets by messages, delivered")           \
    X(sent_messages, "Messages sent")                                                             \
    X(received_messages, "Messages delivered")                                                    \
    X(sent_packets, "Data packets sent, retransmits included")                                    \
    X(received_packets, "Valid packets received, of every kind")                                  \
    X(acks, "Packets sent only to acknowledge")                                                   \
    X(probes, "Packets sent again because a timer ran out")                                       \
    X(backoffs, "Times that congestion cut a window, as shown by ECN or by loss at a queue")      \
    X(undone_backoffs, "Such cuts that were undone, because the packets had only been late")      \
    X(marked_packets, "Data packets received with ECN's mark of congestion")                      \
    X(duplicates, "Data packets received more than once")                                         \
    X(early_packets, "Data packets kept until a gap before them closed")                          \
    X(refused_packets, "Data packets dropped for lack of buffer space")                           \
    X(stray_packets, "Packets dropped because they were not for this process")                    \
    X(malformed_packets, "Packets dropped because a length, offset or number was impossible")     \
    X(abandoned_messages, "Messages still unacknowledged when their peer had left")               \
    X(rc_packets, "Data packets sent over RC")                                                    \
    X(rc_opened, "Connections that came up")                                                      \
    X(rc_closed, "Connections that were drained and closed")                                      \
    X(rc_refusals, "Offers of a connection that the peer turned down")                            \
    X(rc_failures, "Connections that broke here, or could not be made")                           \
    X(atomics, "Atomic operations carried out for peers")                                         \
    X(denied_accesses, "Puts, gets and atomics refused for their key, range or rights")           \
    X(striped_bytes, "Bytes of large messages, puts and gets that were dealt to further rails")   \
    X(path_changes, "Times that a peer's traffic moved to another pair of ports")                 \
    X(mtu_reductions, "Times that a path was found to drop packets of the size in use")           \
    X(pings, "Packets sent to test a path, or to answer such a test")                             \
    X(deferred_messages, "Messages that waited their turn because many peers sent at once")       \
    X(reassembled_bytes, "Bytes of messages that were copied into a reassembly buffer")           \
    X(peers, "Processes that were added or heard from")

typedef struct rdmud_counters {
#define RDMUD_COUNTER_FIELD(name, meaning) uint64_t name;
    RDMUD_COUNTERS(RDMUD_COUNTER_FIELD)
#undef RDMUD_COUNTER_FIELD
} rdmud_counters_t;

#endif
