#include "ompi_config.h"

#include "workarounds/common/osc_failures.h"

#include "workarounds/common/ulfm.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"

static atomic_bool has_lost_access;

void rdmud_osc_note_lost_access(void)
{
    has_lost_access = true;
}

#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
/* osc/rdma's own functions, which are the same for every window. */
static ompi_osc_base_module_t plain;

static bool includes_failed_process(const ompi_win_t *win)
{
    /* This spares the search in the windows that the survivors make. */
    static _Thread_local struct {
        const ompi_win_t *win;
        unsigned failures;
    } intact;
    unsigned failures = rdmud_ulfm_failures;
    if (win == intact.win && failures == intact.failures) {
        return false;
    }
    for (int rank = 0; rank < ompi_group_size(win->w_group); rank++) {
        ompi_proc_t *proc = ompi_group_peer_lookup(win->w_group, rank);
        if (!ompi_proc_is_active(proc)) {
            return true;
        }
    }
    intact.win = win;
    intact.failures = failures;
    return false;
}

static int verdict(const ompi_win_t *win, int status)
{
    return has_lost_access && includes_failed_process(win) ? MPI_ERR_PROC_FAILED : status;
}

static int judge_request(ompi_request_t *request)
{
    request->req_status.MPI_ERROR =
        verdict(request->req_complete_cb_data, request->req_status.MPI_ERROR);
    return OMPI_SUCCESS;
}

static int watch_request(ompi_win_t *win, ompi_request_t **request, int status)
{
    if (OMPI_SUCCESS != status) {
        return verdict(win, status);
    }
    (*request)->req_mpi_object.win = win; /* whose error handler is to be called */
    return ompi_request_set_callback(*request, judge_request, win);
}

/* clang-format off */
#    define BUFFER(name) name, name##_count, name##_type
#    define BUFFER_PARAMETERS(name) *name, count_t name##_count, ompi_datatype_t *name##_type
#    define TARGET rank, offset, count, type
#    define TARGET_PARAMETERS int rank, ptrdiff_t offset, count_t count, ompi_datatype_t *type

/* Each function's name, its parameters, and the arguments that pass them on. Locking is left out,
 * because a program that saw it fail would never release the lock. */
#    define SYNCHRONIZATIONS(X) \
    X(fence, (int mode, ompi_win_t *win), (mode, win)) \
    X(complete, (ompi_win_t *win), (win)) \
    X(unlock, (int rank, ompi_win_t *win), (rank, win)) \
    X(unlock_all, (ompi_win_t *win), (win)) \
    X(flush, (int rank, ompi_win_t *win), (rank, win)) \
    X(flush_all, (ompi_win_t *win), (win)) \
    X(flush_local, (int rank, ompi_win_t *win), (rank, win)) \
    X(flush_local_all, (ompi_win_t *win), (win))
#    define ACCESSES_WITH_REQUESTS(X) \
    X(rput, (const void BUFFER_PARAMETERS(origin), TARGET_PARAMETERS, ompi_win_t *win, \
             ompi_request_t **request), \
      (BUFFER(origin), TARGET, win, request)) \
    X(rget, (void BUFFER_PARAMETERS(origin), TARGET_PARAMETERS, ompi_win_t *win, \
             ompi_request_t **request), \
      (BUFFER(origin), TARGET, win, request)) \
    X(raccumulate, (const void BUFFER_PARAMETERS(origin), TARGET_PARAMETERS, op_t *op, \
                    ompi_win_t *win, ompi_request_t **request), \
      (BUFFER(origin), TARGET, op, win, request)) \
    X(rget_accumulate, (const void BUFFER_PARAMETERS(origin), void BUFFER_PARAMETERS(result), \
                        TARGET_PARAMETERS, op_t *op, ompi_win_t *win, \
                        ompi_request_t **request), \
      (BUFFER(origin), BUFFER(result), TARGET, op, win, request))
/* clang-format on */

typedef struct ompi_op_t op_t;
#    if OMPI_MAJOR_VERSION >= 6
typedef size_t count_t;
#    else
typedef int count_t;
#    endif

#    define WRAP_SYNCHRONIZATION(name, parameters, arguments) \
        static int checked_##name parameters                  \
        {                                                     \
            return verdict(win, plain.osc_##name arguments);  \
        }
#    define WRAP_ACCESS(name, parameters, arguments)                        \
        static int checked_##name parameters                                \
        {                                                                   \
            return watch_request(win, request, plain.osc_##name arguments); \
        }
SYNCHRONIZATIONS(WRAP_SYNCHRONIZATION)
ACCESSES_WITH_REQUESTS(WRAP_ACCESS)

void rdmud_osc_make_window_fault_tolerant(ompi_win_t *win)
{
    ompi_osc_base_module_t *module = win->w_osc_module;
#    define REPLACE(name, parameters, arguments) \
        plain.osc_##name = module->osc_##name;   \
        module->osc_##name = checked_##name;
    SYNCHRONIZATIONS(REPLACE)
    ACCESSES_WITH_REQUESTS(REPLACE)
}
#else
void rdmud_osc_make_window_fault_tolerant(ompi_win_t *win)
{
    (void) win;
}
#endif
