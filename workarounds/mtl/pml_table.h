/* Replaces some functions in `mca_pml`, the table through which MPI's calls reach pml/cm.
 *
 * Internal, in all releases: Open MPI calls through that table each time, so a function that is
 * written there after the PML was chosen takes effect. pml_bypass.h and buffered_send.h say which
 * functions are replaced, and why. */
#ifndef RDMUD_PML_TABLE_H
#define RDMUD_PML_TABLE_H

/* The first saves the table in `mtl_pml` and changes it. The second undoes that. */
void mtl_pml_take_over(void);
void mtl_pml_give_back(void);

#endif
