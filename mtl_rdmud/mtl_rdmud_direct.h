/* pml/cm builds a convertor and a large request for every message, which costs more than matching
 * and delivering a small one. So the MTL answers the four usual calls of the PML itself when one
 * thread passes data without gaps, and hands every other case to pml/cm. */
#ifndef MTL_RDMUD_DIRECT_H
#define MTL_RDMUD_DIRECT_H

/* Once the PML is chosen; it may be called again. */
void mtl_direct_take_over(void);

/* Gives the calls back, and frees the requests. */
void mtl_direct_finish(void);

#endif
