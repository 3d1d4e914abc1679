/* The table uses linear probing, and is at most half full. */
#include "mtl_rdmud/table.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16
};

static size_t home_of(const rdmud_table_t *table, uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - __builtin_ctzll(table->capacity));
}

/* Returns the slot that has the key, or the free one where it belongs. */
static rdmud_table_slot_t *slot_for(const rdmud_table_t *table, uint64_t key)
{
    size_t i = home_of(table, key);
    while (NULL != table->slots[i].value && key != table->slots[i].key) {
        i = (i + 1) & (table->capacity - 1);
    }
    return &table->slots[i];
}

static bool grow(rdmud_table_t *table)
{
    size_t capacity = 0 == table->capacity ? FIRST_CAPACITY : 2 * table->capacity;
    rdmud_table_t larger = {calloc(capacity, sizeof(rdmud_table_slot_t)), capacity, table->count};
    if (NULL == larger.slots) {
        return false;
    }
    for (size_t i = 0; i < table->capacity; i++) {
        if (NULL != table->slots[i].value) {
            *slot_for(&larger, table->slots[i].key) = table->slots[i];
        }
    }
    free(table->slots);
    *table = larger;
    return true;
}

bool rdmud_table_add(rdmud_table_t *table, uint64_t key, void *value)
{
    if (2 * table->count == table->capacity && !grow(table)) {
        return false;
    }
    *slot_for(table, key) = (rdmud_table_slot_t){key, value};
    table->count++;
    return true;
}

void *rdmud_table_find(const rdmud_table_t *table, uint64_t key)
{
    return 0 == table->count ? NULL : slot_for(table, key)->value;
}

/* Each later entry of the run moves into the hole if a search for it would pass there. */
void rdmud_table_remove(rdmud_table_t *table, uint64_t key)
{
    size_t mask = table->capacity - 1;
    size_t hole = (size_t) (slot_for(table, key) - table->slots);
    for (size_t i = (hole + 1) & mask; NULL != table->slots[i].value; i = (i + 1) & mask) {
        if (((i - home_of(table, table->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            table->slots[hole] = table->slots[i];
            hole = i;
        }
    }
    table->slots[hole].value = NULL;
    table->count--;
}

void rdmud_table_free(rdmud_table_t *table)
{
    free(table->slots);
    *table = (rdmud_table_t){0};
}
