/* The strict device: tests/link's model of verbs hardware, shared by the ranks of a job on one
 * machine. It needs no adapter, and a broken rule aborts the rank. For tests only:
 *
 *   mpirun -x LD_PRELOAD=BUILD/tests/strict/.libs/device.so -x RDMUD_STRICT_PROFILE=mlx5 \
 *       -x RDMUD_STRICT_FOLDER=$(mktemp -d) --mca pml ob1 --mca btl rdmud,self --mca osc ^ucx ...
 *
 *   RDMUD_STRICT_PROFILE  mlx5, efa, srd, srd-read, srd-rails or minimal
 *   RDMUD_STRICT_FOLDER   an empty folder for this job. Each rank adds a line to `counts` in it
 *   RDMUD_STRICT_LOSS     datagrams lost in a thousand
 *
 * It has only the verbs that rdmud calls, so no other user of libibverbs may be selected. */
#include "tests/device/pretend.h"
#include "tests/link/model/verbs.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DELAY_MICROSECONDS = 300 /* after which a request is carried out even if nobody polls */
};

static const char *profile;
static const char *folder;
static pid_t owner;
static sem_t doorbell;
static atomic_bool has_rung;

/* RoCE v2 over IPv4, behind a v1 entry for the same address. */
static void be_mlx5(void)
{
    model.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    model.port.active_mtu = IBV_MTU_4096;
    model.port.max_msg_sz = 1 << 30;
    model.port.lid = model.port.lmc = 0;
    model.port.pkey_tbl_len = 1;
    model.pkeys[0] = 0xffff;
    model.gid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 10, 78, 0, 1}};
    model.gid_index = 3;
    model.max_inline = 828;
    model.max_segments = 4;
    model.max_requests = model.max_srq_requests = 32767;
    model.max_completions = (1 << 22) - 1;
    model.max_reads = 16;
    model.comp_vectors = 63;
    model.has_thread_domains = model.has_extended_qps = true;
    model.odp_operations =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
    model.ud_odp_operations = IBV_ODP_SUPPORT_SEND;
    model.has_channels = model.erases_completions = model.flushes_late = true;
    model.copies_on_fork = true;
}

/* Addressed by GID alone, and without completion events. */
static void be_efa(void)
{
    model.transport = IBV_TRANSPORT_UNSPECIFIED;
    model.port.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    model.port.active_mtu = IBV_MTU_4096;
    model.port.max_msg_sz = 4096;
    model.port.lid = model.port.lmc = 0;
    model.port.gid_tbl_len = model.port.pkey_tbl_len = 1;
    model.pkeys[0] = 0xffff;
    model.max_inline = 32;
    model.max_segments = 2;
    model.max_requests = 4096;
    model.max_completions = 16384;
    model.max_srq_requests = model.max_reads = 0;
    model.rc_error = EOPNOTSUPP;
    model.has_thread_domains = true;
    model.signal_every_send = model.hides_source = true;
    model.reordering = model.doubling = 20;
    model.copies_on_fork = true;
}

/* EFA with SRD, whose only RDMA is the read. */
static void be_srd_that_reads(void)
{
    be_efa();
    model.vendor_id = MODEL_AMAZON;
    model.srd.is_present = model.srd.reads = model.srd.has_rnr_retry = true;
    model.srd.max_rdma_size = 1 << 30;
    model.reordering = 250;
}

static void be_srd(void)
{
    be_srd_that_reads();
    model.srd.writes = true;
    model.has_channels = true;
}

static void be_srd_on_two_ports(void)
{
    be_srd();
    model.has_both_ports = true;
}

/* InfiniBand as model_reset leaves it: four LIDs a port, and only a limited P_Key in slot 0.
 * It garbles the source of a datagram. */
static void be_minimal(void)
{
    model.port.active_mtu = IBV_MTU_1024;
    model.port.max_msg_sz = 1 << 16;
    model.max_inline = 0;
    model.max_requests = 16;
    model.max_completions = 128;
    model.max_srq_requests = 0;
    model.max_reads = 1;
    model.qp_numbers = 0x230000;
    model.garbles_source = true;
    model.has_channels = true;
}

static const struct {
    const char *name;
    void (*apply)(void);
} profiles[] = {{"mlx5", be_mlx5},
                {"efa", be_efa},
                {"srd", be_srd},
                {"srd-read", be_srd_that_reads},
                {"srd-rails", be_srd_on_two_ports},
                {"minimal", be_minimal}};

void model_rule_broken(model_rule_t rule, const char *condition)
{
    fprintf(stderr, "strict: a rule of verbs was broken under the profile %s: %s (%s)\n", profile,
            model_rule_text(rule), condition);
    abort();
}

static _Noreturn void give_up(const char *what, const char *why)
{
    fprintf(stderr, "strict: %s: %s\n", what, why);
    _exit(EXIT_FAILURE);
}

static void ring(void)
{
    if (!atomic_exchange(&has_rung, true)) {
        sem_post(&doorbell);
    }
}

static void *work_unprompted(void *unused)
{
    for (;;) {
        sem_wait(&doorbell);
        usleep(DELAY_MICROSECONDS);
        has_rung = false;
        if (model_work()) {
            ring();
        }
    }
    return unused;
}

static int start_thread(void)
{
    sigset_t all;
    sigset_t usual;
    pthread_t thread;
    sem_init(&doorbell, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&thread, NULL, work_unprompted, NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return error;
}

static void *pin_pretend_gpu(const void *address)
{
    const pretend_device_t *gpu = dlsym(RTLD_DEFAULT, "pretend_device");
    return NULL == gpu ? NULL : gpu->pin(address);
}

static bool apply_profile(void)
{
    for (size_t i = 0; NULL != profile && i < sizeof(profiles) / sizeof(*profiles); i++) {
        if (0 == strcmp(profile, profiles[i].name)) {
            profiles[i].apply();
            return true;
        }
    }
    return false;
}

__attribute__((constructor)) static void plug_in(void)
{
    const char *loss = getenv("RDMUD_STRICT_LOSS");
    profile = getenv("RDMUD_STRICT_PROFILE");
    folder = getenv("RDMUD_STRICT_FOLDER");
    model_reset();
    if (!apply_profile() || NULL == folder) {
        give_up("set RDMUD_STRICT_FOLDER, and RDMUD_STRICT_PROFILE",
                "mlx5, efa, srd, srd-read, srd-rails or minimal");
    }
    model.pin_peer_memory = pin_pretend_gpu;
    model.loss = NULL == loss ? 0 : (int) strtol(loss, NULL, 10);
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/fabric", folder);
    int error = model_share(path, ring);
    if (0 != error || 0 != (error = start_thread())) {
        give_up(path, strerror(error));
    }
    owner = getpid();
}

__attribute__((destructor)) static void unplug(void)
{
    if (owner != getpid()) {
        return;
    }
    model_check_nothing_is_left();
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/counts", folder);
    FILE *counts = fopen(path, "ae");
    if (NULL == counts) {
        give_up(path, strerror(errno));
    }
#define PRINT(name) fprintf(counts, #name "=%lu ", model.name);
    MODEL_COUNTS(PRINT)
    fprintf(counts, "writes_with_immediate=%d\n", model.writes_with_immediate);
    fclose(counts);
}
