/* Worlds in which everything is drawn from the seed: engines, links, traffic and trouble. Three
 * seeds in four have connections and one-sided operations, and one in three has several rails. */
#ifndef TESTS_MISFORTUNE_H
#define TESTS_MISFORTUNE_H

#include "tests/unit/scenario.h"

/* Its traffic has been started. */
sim_world_t *draw_world(void);

/* Streams, conversations and accesses, in new weather. All earlier ones must have been delivered.
 */
void start_random_traffic(sim_world_t *world);

void cause_trouble(sim_world_t *world);

/* Runs through a series of troubles, and then heals every node. */
void suffer(sim_world_t *world);

/* As in MPI_Finalize: a rank closes once it has received everything, with sends still under way. */
void close_all(sim_world_t *world);

#endif
