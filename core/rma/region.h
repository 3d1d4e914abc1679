/* The table of exposed regions, which decides what a peer's message may touch. */
#ifndef RDMUD_REGION_H
#define RDMUD_REGION_H

#include "core/engine.h"

typedef struct rdmud_region_slot {
    rdmud_region_t *region; /* NULL if free */
    uint32_t next_free;
} rdmud_region_slot_t;

/* A table that is all zero is empty. The low half of a key is the index of a slot. The high half
 * is a serial number, which tells apart the regions that have used that slot. */
typedef struct rdmud_region_table {
    rdmud_region_slot_t *slots;
    uint32_t capacity;
    uint32_t first_free; /* `capacity` if there is none */
    uint32_t serial;
} rdmud_region_table_t;

/* Returns false when out of memory. */
bool rdmud_region_table_add(rdmud_region_table_t *table, rdmud_region_t *region);
void rdmud_region_table_remove(rdmud_region_table_t *table, const rdmud_region_t *region);
void rdmud_region_table_destroy(rdmud_region_table_t *table);

/* Returns the region with this key if it holds the whole range and allows `access`, or else
 * NULL. The arguments come off the wire. */
static inline rdmud_region_t *rdmud_region_table_check(const rdmud_region_table_t *table,
                                                       uint64_t key, uint64_t address,
                                                       uint64_t length, unsigned access)
{
    rdmud_region_t *region =
        (uint32_t) key < table->capacity ? table->slots[(uint32_t) key].region : NULL;
    if (NULL == region || key != region->handle.key || access != (access & region->access)) {
        return NULL;
    }
    uint64_t offset = address - (uintptr_t) region->base;
    return offset <= region->length && length <= region->length - offset ? region : NULL;
}

/* Returns the memory at an address that the region has been checked to hold. */
static inline uint8_t *rdmud_region_at(const rdmud_region_t *region, uint64_t address)
{
    return (uint8_t *) region->base + (address - (uintptr_t) region->base);
}

#endif
