/* A reduction over MPI_COMM_WORLD at the start of MPI_Finalize, in which not every rank need take
 * part. A rank may lack rdmud or have other parameters, and a collective would then hang. So the
 * ranks say in the modex whether they take part, and the tree holds those that do. The messages
 * go through the PML, and so reach ranks that rdmud does not. Nobody waits for a rank that has
 * failed, and the records of those below it in the tree are lost with its own. */
#ifndef RDMUD_FINAL_REDUCE_H
#define RDMUD_FINAL_REDUCE_H

#include <stddef.h>

typedef struct rdmud_final_reduce {
    size_t size;   /* of a record; ranks with another size are left out */
    void *record;  /* room for one */
    void *arrival; /* room for another */

    /* Writes this rank's record, once every rank that takes part has reached MPI_Finalize. */
    void (*fill)(void *record);
    void (*merge)(void *record, const void *other);
    void (*finish)(const void *record); /* runs on rank 0 alone */
} rdmud_final_reduce_t;

/* Call this before the modex is committed. `wanted` must outlive the job. A rank that takes no part
 * passes NULL, because Open MPI 5 would wait without end for a key that it never published. Nothing
 * happens if rank 0 takes no part, or if the program uses only MPI sessions. */
void rdmud_final_reduce_arrange(const rdmud_final_reduce_t *wanted);

#endif
