/* Memory that lies on a GPU, which the processor must not touch. These are the calls to Open MPI's
 * accelerator. Only the program's threads may make them, never the helper. */
#ifndef RDMUD_ACCELERATOR_H
#define RDMUD_ACCELERATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether Open MPI has an accelerator. That is settled before any component starts. */
bool rdmud_may_meet_device_memory(void);

/* Asks the accelerator, which can be slow. Managed memory counts as the device's. */
bool rdmud_is_on_device(const void *address);

/* Returns where a convertor's data begins if it lies on a GPU and has no gaps, or else NULL. */
struct opal_convertor_t;
uint8_t *rdmud_convertor_device_bytes(const struct opal_convertor_t *convertor);

/* Returns the id of the allocation that holds an address on the device. A later allocation at the
 * same address has another id. Returns 0 if the accelerator has no ids, and for managed memory. */
uint64_t rdmud_device_buffer_id(const void *address);

/* Keeps the accelerator open, and page-locks the host memory if it can, so that copies to and from
 * it do not hold up their caller. Streams and events may exist only between these two calls. */
void rdmud_accelerator_open(void *host, size_t length);
void rdmud_accelerator_close(void *host);

typedef struct opal_accelerator_stream_t rdmud_device_stream_t;
typedef struct opal_accelerator_event_t rdmud_device_event_t;

typedef struct rdmud_device_copy {
    void *host;
    void *device;
    size_t length;
    bool is_to_device;
} rdmud_device_copy_t;

/* In all the rest, a failure ends the job. */

/* Returns once the bytes are in place. */
void rdmud_device_copy(const rdmud_device_copy_t *copy);

/* Queues a copy on a stream, and records the event behind it. Either is made if it is NULL. */
void rdmud_device_copy_start(const rdmud_device_copy_t *copy, rdmud_device_stream_t **stream,
                             rdmud_device_event_t **event);
bool rdmud_device_copy_is_done(const rdmud_device_copy_t *copy, rdmud_device_event_t *event);

/* Frees a stream or an event, unless it is NULL. */
void rdmud_accelerator_release(void *object);

#endif
