/* Counts what any MPI library in this process does to move a message, by standing in for memcpy and
 * for the verbs provider's post functions. The program must export its symbols. */
#ifndef RDMUD_BENCH_METERS_H
#define RDMUD_BENCH_METERS_H

enum {
    PAYLOAD_BYTE = 0xb7 /* a message must consist of this, which tells it from headers */
};

typedef enum meter {
    COPIED_BYTES,  /* of payload */
    WORK_REQUESTS, /* on send queues */
    DOORBELLS,     /* calls of ibv_post_send and ibv_wr_complete */
    READS,         /* the RDMA reads among the work requests */
    METER_COUNT
} meter_t;

/* The sum over all threads since the process began. */
long read_meter(meter_t meter);

#endif
