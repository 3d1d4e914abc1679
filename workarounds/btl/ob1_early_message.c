#include "ompi_config.h"

#include "workarounds/btl/ob1_early_message.h"

#include "common_rdmud/runtime/progress.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"

static int progress_once_world_is_ready(void)
{
    bool is_early = OMPI_MPI_STATE_INIT_STARTED == ompi_mpi_state
                    && NULL == ompi_mpi_comm_world.comm.c_pml_comm;
    return is_early ? 0 : rdmud_progress();
}

mca_btl_base_component_progress_fn_t mca_btl_rdmud_choose_progress(void)
{
    return ompi_async_mpi_init ? progress_once_world_is_ready : rdmud_progress;
}
