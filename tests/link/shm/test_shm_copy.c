/* Single copy between processes, and its refusal. A child reaches into its parent, whose variables
 * are at the same addresses. */
#include "tests/link/shm/support.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    LENGTH = 300001,
    WINDOW = 1 << 20,
};

static rdmud_shm_t parent;
static uint8_t exposed[LENGTH + 2];

static int open_parent(void **state)
{
    (void) state;
    rdmud_shm_allow_single_copy();
    parent = open_ring(RDMUD_SHM_MIN_RING);
    return 0;
}

static int close_parent(void **state)
{
    (void) state;
    rdmud_shm_close(&parent);
    return 0;
}

static void read_the_middle(void *unused)
{
    (void) unused;
    static uint8_t local[LENGTH + 1];
    rdmud_shm_peer_t peer = attach_to(&parent.address);
    memset(exposed, 0, sizeof(exposed)); /* only the parent's still has the data */
    assert_int_equal(RDMUD_SHM_COPIED, rdmud_shm_read(&peer, NULL, 0, 0));
    assert_int_equal(RDMUD_SHM_COPIED,
                     rdmud_shm_read(&peer, local, (uintptr_t) &exposed[1], LENGTH));
    assert_int_equal(0, local[LENGTH]);
    for (int i = 0; i < LENGTH; i++) {
        assert_int_equal((i + 1) % 251 + 1, local[i]);
    }
}

static void copy__moves_exactly_the_bytes_named(void **state)
{
    (void) state;
    for (int i = 0; i < COUNT_OF(exposed); i++) {
        exposed[i] = (uint8_t) (i % 251 + 1);
    }
    expect_success(start_child(read_the_middle, NULL));
}

/* All windows but the last are the same memory, so that gigabytes cost two windows. */
static uint8_t *map_repeating(size_t length)
{
    const int access = PROT_READ | PROT_WRITE;
    uint8_t *start = mmap(NULL, length, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int window = memfd_create("window", 0);
    assert_ptr_not_equal(MAP_FAILED, start);
    assert_int_equal(0, ftruncate(window, WINDOW));
    for (uint8_t *at = start; at < start + length - WINDOW; at += WINDOW) {
        assert_ptr_equal(
            at, mmap(at, WINDOW, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, window, 0));
    }
    close(window);
    return start;
}

static void read__goes_past_2_gib(void **state)
{
    (void) state;
    const size_t length = ((size_t) 2 << 30) + WINDOW;
    rdmud_shm_peer_t peer = attach_to(&parent.address);
    uint8_t *source = map_repeating(length);
    uint8_t *target = map_repeating(length);
    uint8_t *last = source + length - WINDOW;
    for (int i = 0; i < WINDOW; i++) {
        source[i] = (uint8_t) (i % 251);
        last[i] = (uint8_t) (i % 241);
    }
    assert_int_equal(RDMUD_SHM_COPIED, rdmud_shm_read(&peer, target, (uintptr_t) source, length));
    assert_memory_equal(source, target, WINDOW);
    assert_memory_equal(last, target + length - WINDOW, WINDOW);
    munmap(source, length);
    munmap(target, length);
    rdmud_shm_detach(&peer);
}

static void read__fails_at_a_hole_and_works_afterwards(void **state)
{
    (void) state;
    size_t page = (size_t) sysconf(_SC_PAGESIZE);
    rdmud_shm_peer_t peer = attach_to(&parent.address);
    uint8_t *source = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(0, mprotect(source + page, page, PROT_NONE));
    assert_int_equal(RDMUD_SHM_FAILED,
                     rdmud_shm_read(&peer, exposed, (uintptr_t) source, page + 1));
    assert_int_equal(EFAULT, errno);
    assert_int_equal(RDMUD_SHM_COPIED, rdmud_shm_read(&peer, exposed, (uintptr_t) source, page));
    munmap(source, 2 * page);
    rdmud_shm_detach(&peer);
}

static void read__spares_a_process_without_the_cookie(void **state)
{
    (void) state;
    rdmud_shm_address_t address = parent.address;
    address.segment = (uintptr_t) memset(exposed, 0, sizeof(exposed));
    rdmud_shm_peer_t peer = attach_to(&address);
    uint8_t byte = 1;
    assert_int_equal(RDMUD_SHM_FORBIDDEN, rdmud_shm_read(&peer, &byte, (uintptr_t) exposed, 1));
    assert_int_equal(1, byte);
    rdmud_shm_detach(&peer);
}

/* Gives this process's later calls that outcome, as a container's profile would. */
static void filter_call(long call, uint32_t outcome)
{
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t) call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, outcome),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert_int_equal(0, prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL));
    assert_int_equal(0, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                              &(struct sock_fprog){COUNT_OF(program), program}));
}

static void expect_explanation(const rdmud_shm_peer_t *peer, int error)
{
    char text[RDMUD_TEXT_SIZE];
    rdmud_shm_explain_refusal(peer, text);
    assert_contains(text, "process_vm_readv");
    assert_contains(text, strerror(error));
    assert_contains(text, "CAP_SYS_PTRACE");
}

static void copy_under_filters(void *argument)
{
    int error = *(int *) argument;
    uint64_t remote = (uintptr_t) exposed;
    rdmud_shm_peer_t peer = attach_to(&parent.address);
    assert_int_equal(RDMUD_SHM_COPIED, rdmud_shm_read(&peer, exposed, remote, 1));

    filter_call(SYS_process_vm_readv, SECCOMP_RET_ERRNO | error);
    rdmud_shm_peer_t fresh = attach_to(&parent.address);
    assert_int_equal(RDMUD_SHM_FORBIDDEN, rdmud_shm_read(&fresh, exposed, remote, 1));
    assert_int_equal(RDMUD_SHM_FORBIDDEN, rdmud_shm_read(&peer, exposed, remote, 1));
    expect_explanation(&fresh, error);

    /* From here on, another try would be fatal. */
    filter_call(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
    assert_int_equal(RDMUD_SHM_FORBIDDEN, rdmud_shm_read(&peer, exposed, remote, 1));
    assert_int_equal(RDMUD_SHM_FORBIDDEN, rdmud_shm_read(&fresh, exposed, remote, 1));
    assert_non_null(rdmud_shm_reserve(&fresh, 1));
}

static void copy__reports_and_remembers_a_prohibition(void **state)
{
    (void) state;
    expect_success(start_child(copy_under_filters, &(int){EPERM}));
    expect_success(start_child(copy_under_filters, &(int){ENOSYS}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy__moves_exactly_the_bytes_named),
        cmocka_unit_test(read__goes_past_2_gib),
        cmocka_unit_test(read__fails_at_a_hole_and_works_afterwards),
        cmocka_unit_test(read__spares_a_process_without_the_cookie),
        cmocka_unit_test(copy__reports_and_remembers_a_prohibition),
    };
    return cmocka_run_group_tests_name("shm_copy", tests, open_parent, close_parent);
}
