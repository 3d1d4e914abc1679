#include "core/rma/region.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16
};

static bool grow(rdmud_region_table_t *table)
{
    uint32_t capacity = RDMUD_MAX(2 * table->capacity, FIRST_CAPACITY);
    rdmud_region_slot_t *slots = realloc(table->slots, capacity * sizeof(*slots));
    if (NULL == slots) {
        return false;
    }
    for (uint32_t i = table->capacity; i < capacity; i++) {
        slots[i] = (rdmud_region_slot_t){.next_free = i + 1};
    }
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

bool rdmud_region_table_add(rdmud_region_table_t *table, rdmud_region_t *region)
{
    uint32_t index = table->first_free;
    if (index == table->capacity && !grow(table)) {
        return false;
    }
    table->first_free = table->slots[index].next_free;
    table->slots[index].region = region;
    region->handle.key = (uint64_t) ++table->serial << 32 | index;
    return true;
}

void rdmud_region_table_remove(rdmud_region_table_t *table, const rdmud_region_t *region)
{
    uint32_t index = (uint32_t) region->handle.key;
    table->slots[index] = (rdmud_region_slot_t){.next_free = table->first_free};
    table->first_free = index;
}

void rdmud_region_table_destroy(rdmud_region_table_t *table)
{
    free(table->slots);
    *table = (rdmud_region_table_t){0};
}
