/* A hash table from 64-bit keys to pointers. Open MPI has one too, but the helper thread may not
 * call that. Nothing here locks. */
#ifndef RDMUD_TABLE_H
#define RDMUD_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct rdmud_table_slot {
    uint64_t key;
    void *value; /* NULL if the slot is free */
} rdmud_table_slot_t;

/* A table that is all zero is empty. */
typedef struct rdmud_table {
    rdmud_table_slot_t *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
} rdmud_table_t;

/* The key must be new, and the value not NULL. Returns false when out of memory. */
bool rdmud_table_add(rdmud_table_t *table, uint64_t key, void *value);

/* Returns NULL if the key is not there. */
void *rdmud_table_find(const rdmud_table_t *table, uint64_t key);

/* The key must be there. */
void rdmud_table_remove(rdmud_table_t *table, uint64_t key);

/* Leaves the table empty. */
void rdmud_table_free(rdmud_table_t *table);

#endif
