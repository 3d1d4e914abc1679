/* What both components do when Open MPI loads them. */
#ifndef RDMUD_COMPONENT_H
#define RDMUD_COMPONENT_H

#include "rdmud_build.h"

#include "common_rdmud/ompi/compat.h"
#include "common_rdmud/ompi/param.h"

#define RDMUD_COMPONENT_VERSION                                                \
    MCA_BASE_MAKE_VERSION(component, RDMUD_MAJOR_VERSION, RDMUD_MINOR_VERSION, \
                          RDMUD_RELEASE_VERSION)

/* Registers the shared parameters, the component's `own`, the MPI_T variables and what was built.
 * Returns false, having told the user, if the running Open MPI is not the one that rdmud was built
 * for. `own` lies in the component's shared object, beside which the help file is sought. */
bool rdmud_component_register(const mca_base_component_t *component, rdmud_param_t *own,
                              size_t own_count);

#endif
