/* The ranks of rdmud-check. They talk only through the launcher, which has just reached every one
 * of them, and never over a network that they chose themselves and that may be the broken one. */
#ifndef RDMUD_TOOLS_TEAM_H
#define RDMUD_TOOLS_TEAM_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rdmud_team {
    int rank;
    int size;
    bool leads_host;
} rdmud_team_t;

/* This process's rank before it joins, or -1 if no launcher started it. */
int rdmud_team_launched_as(void);

rdmud_team_t rdmud_team_join(void);
void rdmud_team_leave(void);

/* All ranks call this together, with a new key. One that has nothing to say gives size 0. */
void rdmud_team_share(const char *key, const void *data, size_t size);

/* What a rank shared, which the caller frees. `*size` is 0 if it had nothing to say. */
void *rdmud_team_fetch(const char *key, int rank, size_t *size);

/* Returns once all ranks have called it. Until then calls `work`, if any, over and over. */
void rdmud_team_meet(void (*work)(void *context), void *context);

#endif
