/* The shared-memory ring: its records, and how it is made and found. */
#include "tests/link/shm/support.h"
#include "tests/sim/random.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    SMALL_RING = RDMUD_SHM_MIN_RING,
    SENDERS = 6,
    RECORDS_EACH = 10000,
};

/* A sender's records follow from its stream, which the receiver replays. */
static size_t draw_record(sim_random_t *stream, size_t max_length, uint8_t *data)
{
    size_t length = sim_any_scale(stream, 0, max_length);
    for (size_t i = 0; i < length; i += sizeof(uint64_t)) {
        uint64_t word = sim_random(stream);
        memcpy(data + i, &word, RDMUD_MIN(sizeof(word), length - i));
    }
    return length;
}

static void expect_record(rdmud_shm_t *shm, const void *data, size_t length, uint16_t kind)
{
    rdmud_shm_record_t record = {0};
    assert_int_equal(RDMUD_SHM_READY, rdmud_shm_peek(shm, &record));
    assert_int_equal(kind, record.kind);
    assert_int_equal(length, record.length);
    assert_int_equal(0, memcmp(data, record.data, length));
    rdmud_shm_consume(shm);
}

static void expect_state(rdmud_shm_t *shm, rdmud_shm_state_t state)
{
    rdmud_shm_record_t record;
    assert_int_equal(state, rdmud_shm_peek(shm, &record));
}

static bool try_send(rdmud_shm_peer_t *peer, const void *data, size_t length, uint16_t kind)
{
    void *room = rdmud_shm_reserve(peer, length);
    if (NULL != room) {
        memcpy(room, data, length);
        rdmud_shm_commit(peer, length, kind);
    }
    return NULL != room;
}

typedef struct sender {
    rdmud_shm_address_t address;
    uint16_t number;
} sender_t;

static uint8_t scratch[RDMUD_SHM_MAX_SPAN];

static void send_stream(void *argument)
{
    const sender_t *sender = argument;
    rdmud_shm_peer_t peer = attach_to(&sender->address);
    sim_random_t stream = {sender->number};
    for (int i = 0; i < RECORDS_EACH; i++) {
        size_t length = draw_record(&stream, peer.ring.max_length / 8, scratch);
        while (!try_send(&peer, scratch, length, sender->number)) {
            usleep(1);
        }
    }
    rdmud_shm_detach(&peer);
}

static void ring__keeps_each_of_many_senders_in_order(void **state)
{
    (void) state;
    rdmud_shm_t shm = open_ring(128 * 1024);
    pid_t children[SENDERS];
    sim_random_t streams[SENDERS];
    for (uint16_t i = 0; i < SENDERS; i++) {
        streams[i] = (sim_random_t){i};
        children[i] = start_child(send_stream, &(sender_t){shm.address, i});
    }
    for (int i = 0; i < SENDERS * RECORDS_EACH; i++) {
        rdmud_shm_record_t record = {0};
        while (RDMUD_SHM_EMPTY == rdmud_shm_peek(&shm, &record)) {
            usleep(1);
        }
        assert_in_range(record.kind, 0, SENDERS - 1);
        size_t length = draw_record(&streams[record.kind], shm.ring.max_length / 8, scratch);
        expect_record(&shm, scratch, length, record.kind);
    }
    for (int i = 0; i < SENDERS; i++) {
        expect_success(children[i]);
    }
    expect_state(&shm, RDMUD_SHM_EMPTY);
    rdmud_shm_close(&shm);
}

typedef struct loop {
    rdmud_shm_t shm;
    rdmud_shm_peer_t peer;
} loop_t;

static loop_t open_loop(size_t bytes)
{
    rdmud_shm_t shm = open_ring(bytes);
    return (loop_t){shm, attach_to(&shm.address)};
}

static void close_loop(loop_t *loop)
{
    rdmud_shm_detach(&loop->peer);
    rdmud_shm_close(&loop->shm);
}

/* Every word of the data is a valid header for the next lap, and the stamps wrap round. */
static void ring__never_takes_old_data_for_a_record(void **state)
{
    (void) state;
    loop_t loop = open_loop(SMALL_RING);
    sim_random_t random = {1};
    uint64_t words[SMALL_RING / 4 / sizeof(uint64_t)];
    while (loop.shm.head / SMALL_RING < UINT16_MAX + 100) {
        uint64_t later = loop.shm.head + sim_between(&random, 1, 2) * SMALL_RING;
        rdmud_shm_header_t forged = {.stamp = rdmud_shm_stamp_at(&loop.shm.ring, later),
                                     .lines = 1};
        size_t length = sim_between(&random, 0, loop.peer.ring.max_length);
        for (int i = 0; i < COUNT_OF(words); i++) {
            words[i] = forged.word;
        }
        assert_true(try_send(&loop.peer, words, length, UINT16_MAX));
        expect_record(&loop.shm, words, length, UINT16_MAX);
        expect_state(&loop.shm, RDMUD_SHM_EMPTY);
    }
    close_loop(&loop);
}

static void ring__carries_its_longest_record_across_its_end(void **state)
{
    (void) state;
    for (size_t bytes = SMALL_RING; bytes <= 4 << 20; bytes *= 4) {
        loop_t loop = open_loop(bytes);
        size_t length = loop.peer.ring.max_length;
        assert_int_equal(RDMUD_MIN(bytes / 4, 256 * 1024) - 8, length);
        while (loop.shm.head < bytes - RDMUD_SHM_LINE) {
            assert_true(try_send(&loop.peer, "", 0, 0));
            expect_record(&loop.shm, "", 0, 0);
        }
        memset(scratch, 0x5a, length);
        assert_true(try_send(&loop.peer, scratch, length, 1));
        assert_true(try_send(&loop.peer, "next", 4, 2));
        expect_record(&loop.shm, scratch, length, 1);
        expect_record(&loop.shm, "next", 4, 2);
        close_loop(&loop);
    }
}

static void reserve__refuses_only_while_the_ring_is_full(void **state)
{
    (void) state;
    loop_t loop = open_loop(SMALL_RING);
    uint64_t line[7] = {0};
    while (try_send(&loop.peer, line, sizeof(line), 0)) {
        line[0]++;
    }
    assert_int_equal(SMALL_RING / RDMUD_SHM_LINE, line[0]);
    for (uint64_t oldest[7] = {0}; oldest[0] < 200; oldest[0]++, line[0]++) {
        assert_null(rdmud_shm_reserve(&loop.peer, 0));
        expect_record(&loop.shm, oldest, sizeof(oldest), 0);
        assert_null(rdmud_shm_reserve(&loop.peer, sizeof(line) + 1));
        assert_true(try_send(&loop.peer, line, sizeof(line), 0));
    }
    close_loop(&loop);
}

static void commit__may_be_late_and_shorter_than_reserved(void **state)
{
    (void) state;
    loop_t loop = open_loop(SMALL_RING);
    rdmud_shm_peer_t other = attach_to(&loop.shm.address);
    memcpy(rdmud_shm_reserve(&loop.peer, 500), "first", 5);
    assert_true(try_send(&other, "second", 6, 2));
    rdmud_shm_detach(&other);
    expect_state(&loop.shm, RDMUD_SHM_EMPTY);
    rdmud_shm_commit(&loop.peer, 5, 1);
    expect_record(&loop.shm, "first", 5, 1);
    expect_record(&loop.shm, "second", 6, 2);
    close_loop(&loop);
}

static void peek__rejects_impossible_lengths(void **state)
{
    (void) state;
    loop_t loop = open_loop(SMALL_RING);
    const rdmud_shm_header_t headers[] = {{.stamp = 1, .lines = 0},
                                          {.stamp = 1, .lines = 1, .length = 57},
                                          {.stamp = 1, .lines = 17}};
    for (int i = 0; i < COUNT_OF(headers); i++) {
        *rdmud_shm_word_at(&loop.peer.ring, 0) = headers[i].word;
        expect_state(&loop.shm, RDMUD_SHM_CORRUPT);
    }
    close_loop(&loop);
}

static void notice__reaches_senders(void **state)
{
    (void) state;
    loop_t loop = open_loop(SMALL_RING);
    assert_int_equal(0, rdmud_shm_notice(&loop.peer));
    rdmud_shm_set_notice(&loop.shm, 7);
    assert_int_equal(7, rdmud_shm_notice(&loop.peer));
    close_loop(&loop);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (NULL != readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

static void ring__has_no_name_and_does_not_survive_exec(void **state)
{
    (void) state;
    int before = count_descriptors();
    loop_t loop = open_loop(SMALL_RING);
    struct stat status;
    assert_int_equal(before + 3, count_descriptors()); /* the segment, and the ends of the pipe */
    assert_int_equal(FD_CLOEXEC, fcntl(loop.shm.address.pipe, F_GETFD));
    assert_int_equal(FD_CLOEXEC, fcntl(loop.shm.pipe_writer, F_GETFD));
    assert_int_equal(FD_CLOEXEC, fcntl(loop.shm.address.descriptor, F_GETFD));
    assert_int_equal(0, fstat(loop.shm.address.descriptor, &status));
    assert_int_equal(0, status.st_nlink);
    close_loop(&loop);
    assert_int_equal(before, count_descriptors());
}

static void expect_no_ring(size_t bytes, const char *reason)
{
    rdmud_shm_t shm;
    char why_not[RDMUD_TEXT_SIZE];
    assert_false(rdmud_shm_open(&shm, bytes, why_not));
    assert_contains(why_not, reason);
}

static void open_under_limits(void *unused)
{
    (void) unused;
    assert_int_equal(0, setrlimit(RLIMIT_FSIZE, &(struct rlimit){SMALL_RING, SMALL_RING}));
    expect_no_ring(SMALL_RING, "ulimit -f");
    assert_int_equal(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
    expect_no_ring(SMALL_RING, "Too many open files");
}

static void open__explains_its_failures(void **state)
{
    (void) state;
    expect_no_ring(SMALL_RING / 2, "power of two");
    expect_no_ring(SMALL_RING * 3, "power of two");
    expect_no_ring((size_t) RDMUD_SHM_MAX_RING * 2, "power of two");
    expect_success(start_child(open_under_limits, NULL));
}

static void expect_no_peer(rdmud_shm_address_t address, const char *reason)
{
    rdmud_shm_peer_t peer;
    char why_not[RDMUD_TEXT_SIZE];
    int before = count_descriptors();
    assert_false(rdmud_shm_attach(&peer, &address, why_not));
    assert_contains(why_not, reason);
    assert_int_equal(before, count_descriptors());
}

static void attach__refuses_what_is_not_the_published_ring(void **state)
{
    (void) state;
    rdmud_shm_t shm = open_ring(SMALL_RING);
    rdmud_shm_t other = open_ring(SMALL_RING);
    rdmud_shm_address_t wrong[] = {shm.address, shm.address, shm.address};
    wrong[0].cookie++;
    wrong[1].ring_bytes *= 2;
    wrong[2].descriptor = other.address.descriptor;
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        expect_no_peer(wrong[i], "does not hold the ring");
    }
    expect_no_peer((rdmud_shm_address_t){0}, "names no ring");
    rdmud_shm_close(&shm);
    rdmud_shm_close(&other);
    expect_no_peer(other.address, "has finished");
}

static void attach_without_capabilities(void *address)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    assert_int_equal(0, prctl(PR_SET_DUMPABLE, 1));
    assert_int_equal(0, syscall(SYS_capset, &header, none));
    expect_no_peer(*(rdmud_shm_address_t *) address, "not dumpable");
}

static void own_a_ring_undumpably(void *unused)
{
    (void) unused;
    rdmud_shm_t shm = open_ring(SMALL_RING);
    assert_int_equal(0, prctl(PR_SET_DUMPABLE, 0));
    expect_success(start_child(attach_without_capabilities, &shm.address));
}

static void attach__explains_a_lack_of_permission(void **state)
{
    (void) state;
    expect_success(start_child(own_a_ring_undumpably, NULL));
}

static void attach_from_inside(void *address)
{
    expect_no_peer(*(rdmud_shm_address_t *) address, "another PID namespace");
}

static void enter_pid_namespace(void *address)
{
    assert_true(0 == unshare(CLONE_NEWPID) || 0 == unshare(CLONE_NEWUSER | CLONE_NEWPID));
    expect_success(start_child(attach_from_inside, address));
}

static void attach__explains_another_pid_namespace(void **state)
{
    (void) state;
    rdmud_shm_t shm = open_ring(SMALL_RING);
    expect_success(start_child(enter_pid_namespace, &shm.address));
    rdmud_shm_close(&shm);
}

static bool is_readable(int descriptor)
{
    return 0 != poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0);
}

static void wake__reaches_only_an_armed_owner_and_once(void **state)
{
    (void) state;
    rdmud_shm_t shm = open_ring(SMALL_RING);
    rdmud_shm_peer_t peer = attach_to(&shm.address);
    rdmud_shm_wake(&peer);
    assert_false(rdmud_shm_take_wake_ups(&shm));
    rdmud_shm_arm_if_empty(&shm);
    assert_false(is_readable(shm.address.pipe));
    rdmud_shm_wake(&peer);
    assert_true(is_readable(shm.address.pipe));
    assert_true(rdmud_shm_take_wake_ups(&shm));
    assert_false(is_readable(shm.address.pipe));

    rdmud_shm_arm_if_empty(&shm);
    peer.address.pipe_inode++; /* as if another process had the PID now */
    rdmud_shm_wake(&peer);
    peer.address.pipe_inode--;
    rdmud_shm_wake(&peer); /* the ring is no longer armed */
    assert_false(rdmud_shm_take_wake_ups(&shm));

    assert_true(rdmud_shm_is_empty(&shm));
    assert_non_null(rdmud_shm_reserve(&peer, 1));
    assert_false(rdmud_shm_is_empty(&shm));
    rdmud_shm_arm_if_empty(&shm);
    rdmud_shm_wake(&peer);
    assert_false(rdmud_shm_take_wake_ups(&shm));
    rdmud_shm_close(&shm);
    rdmud_shm_wake(&peer);
    rdmud_shm_detach(&peer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ring__keeps_each_of_many_senders_in_order),
        cmocka_unit_test(ring__never_takes_old_data_for_a_record),
        cmocka_unit_test(ring__carries_its_longest_record_across_its_end),
        cmocka_unit_test(reserve__refuses_only_while_the_ring_is_full),
        cmocka_unit_test(commit__may_be_late_and_shorter_than_reserved),
        cmocka_unit_test(peek__rejects_impossible_lengths),
        cmocka_unit_test(notice__reaches_senders),
        cmocka_unit_test(wake__reaches_only_an_armed_owner_and_once),
        cmocka_unit_test(ring__has_no_name_and_does_not_survive_exec),
        cmocka_unit_test(open__explains_its_failures),
        cmocka_unit_test(attach__refuses_what_is_not_the_published_ring),
        cmocka_unit_test(attach__explains_a_lack_of_permission),
        cmocka_unit_test(attach__explains_another_pid_namespace),
    };
    alarm(PATIENCE_SECONDS);
    return cmocka_run_group_tests_name("shm", tests, NULL, NULL);
}
