/* What differs between Open MPI 4.1, 5.0 and 6.0, except for GPUs, which accelerator.h covers. */
#ifndef RDMUD_COMPAT_H
#define RDMUD_COMPAT_H

#include "opal_config.h"

#include "opal/datatype/opal_convertor.h"
#include "opal/mca/btl/btl.h"
#include "opal/util/proc.h"

#include "link/link.h"

#include <stdarg.h>

#if OPAL_MAJOR_VERSION >= 5
#    define RDMUD_BTL_VERSION MCA_BTL_BASE_VERSION_3_3_0
#    define RDMUD_BTL_FLAGS_DEVICE_GET MCA_BTL_FLAGS_ACCELERATOR_GET
#    define RDMUD_BTL_FLAGS_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#    define RDMUD_INDEX_OF(comm) ((comm)->c_index)
#    define RDMUD_HAS_EXTENDED_CID(comm) (!OMPI_COMM_IS_GLOBAL_INDEX(comm))
#    define RDMUD_EXTENDED_CID_BASE(comm) ((comm)->c_contextid.cid_base)
#    define RDMUD_MTL_FLAGS_EXTENDED_CID MCA_MTL_BASE_FLAG_SUPPORTS_EXT_CID
#    define RDMUD_MTL_INIT_EXTRA , __attribute__((unused)) bool *accelerator_support
#else
#    define RDMUD_BTL_VERSION MCA_BTL_BASE_VERSION_3_1_0
#    define RDMUD_BTL_FLAGS_DEVICE_GET 0
#    define RDMUD_BTL_FLAGS_REMOTE_COMPLETION 0
#    define RDMUD_INDEX_OF(comm) ((comm)->c_contextid)
#    define RDMUD_HAS_EXTENDED_CID(comm) false
#    define RDMUD_EXTENDED_CID_BASE(comm) 0
#    define RDMUD_MTL_FLAGS_EXTENDED_CID 0
#    define RDMUD_MTL_INIT_EXTRA
#endif

/* Both return an OPAL code. The caller frees what it fetched. On Open MPI 5, fetching from another
 * host may block for that many seconds, or without limit if they are 0. Within a host, and on 4.1,
 * the launcher's own timeout applies instead. */
int rdmud_modex_publish(const char *key, void *data, size_t size);
int rdmud_modex_fetch(const char *key, const opal_process_name_t *name, int seconds, void **data,
                      size_t *size);

/* Blocks until every rank has called it, and spreads what was published if `with_data`. It makes no
 * MPI progress. Returns 0, or the launcher's error. */
int rdmud_launcher_fence(bool with_data);

/* The number of ranks in MPI_COMM_WORLD, which is known before that exists. */
uint32_t rdmud_job_size(void);

void rdmud_host_name(const opal_proc_t *proc, char *text, size_t size);

/* Names the folder of help-rdmud.txt. */
void rdmud_help_look_in(const char *folder);

/* Returns the text of a topic of that file, with the arguments filled in and a line of dashes above
 * and below, or NULL. The caller frees it. */
char *rdmud_help_text(const char *topic, va_list arguments);

/* Makes Open MPI initialise the BTLs, which windows need under the MTL. Call it before the modex is
 * committed. */
void rdmud_start_btls(bool progress_threads, bool mpi_threads);

/* Allocates room in the buffer of MPI_Buffer_attach, or returns NULL. In 6.0 each communicator may
 * have its own buffer, so an allocation holds a reference to `comm`. */
struct ompi_communicator_t;
void *rdmud_bsend_allocate(struct ompi_communicator_t *comm, size_t length);
void rdmud_bsend_free(struct ompi_communicator_t *comm, void *bytes);

/* Whether every rank is known to have reached MPI_Finalize before the components began to close. */
bool rdmud_finalize_had_fence(void);

/* Ends every process of the job. */
__attribute__((noreturn)) void rdmud_abort_job(void);

static inline bool rdmud_convertor_is_on_device(const opal_convertor_t *convertor)
{
#if OPAL_MAJOR_VERSION >= 5
    return opal_convertor_on_device(convertor);
#else
    (void) convertor;
    return false;
#endif
}

/* Whether the data must pass through the convertor. 5.0's own test leaves out device memory. */
static inline bool rdmud_convertor_must_pack(const opal_convertor_t *convertor)
{
    return opal_convertor_need_buffers(convertor) || rdmud_convertor_is_on_device(convertor);
}

/* Hands a received fragment to whoever registered its tag. */
static inline void rdmud_btl_upcall(const mca_btl_active_message_callback_t *callback,
                                    mca_btl_base_module_t *btl,
                                    struct mca_btl_base_endpoint_t *endpoint,
                                    mca_btl_base_tag_t tag, mca_btl_base_segment_t *segment)
{
#if OPAL_MAJOR_VERSION >= 5
    mca_btl_base_receive_descriptor_t descriptor = {.endpoint = endpoint,
                                                    .des_segments = segment,
                                                    .des_segment_count = 1,
                                                    .tag = tag,
                                                    .cbdata = callback->cbdata};
    callback->cbfunc(btl, &descriptor);
#else
    (void) endpoint;
    mca_btl_base_descriptor_t descriptor; /* receivers read these two fields only */
    descriptor.des_segments = segment;
    descriptor.des_segment_count = 1;
    callback->cbfunc(btl, tag, &descriptor, callback->cbdata);
#endif
}

#endif
