/* The biased lock under real threads. Its calls of membarrier are counted, and can be refused. */
#include "common_rdmud/runtime/lock.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    LONG_STREAK = 1000,
    VISITS = 3000,
    MOST_SECONDS = 2, /* for those, on a crowded machine */
    LINES = 32,
};

static rdmud_lock_t lock;
static atomic_long barriers;
static atomic_bool is_refused;
static atomic_bool must_stop;

/* The lock guards these. Each lies in its own cache line, so that a holder's stores take long. */
static struct {
    _Alignas(64) volatile long value;
} sums[LINES];
static atomic_long overlaps;

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, long b, long c, long d);

long __wrap_syscall(long number, long a, long b, long c, long d)
{
    if (SYS_membarrier == number && is_refused) {
        errno = EPERM;
        return -1;
    }
    barriers += SYS_membarrier == number ? 1 : 0;
    return __real_syscall(number, a, b, c, d, 0L, 0L);
}

static void add_one(void)
{
    long before = sums[0].value;
    for (int i = 0; i < LINES; i++) {
        if (before != sums[i].value) {
            overlaps++;
        }
        sums[i].value = before + 1;
    }
}

/* Returns whether the lock was taken without the mutex. */
static bool visit(void)
{
    rdmud_lock(&lock);
    bool is_cheap = 0 == lock.mutex;
    add_one();
    rdmud_unlock(&lock);
    return is_cheap;
}

static bool visit_often(void)
{
    for (int i = 0; i < LONG_STREAK; i++) {
        (void) visit();
    }
    return visit();
}

static void *visit_as_helper(void *is_rare)
{
    rdmud_lock_as_helper(&lock, NULL != is_rare);
    add_one();
    rdmud_unlock(&lock);
    return NULL;
}

static void *visit_often_from_thread(void *was_cheap)
{
    *(bool *) was_cheap = visit_often();
    return NULL;
}

static void run_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(0, pthread_create(&thread, NULL, function, argument));
    assert_int_equal(0, pthread_join(thread, NULL));
}

static void begin(bool has_membarrier)
{
    lock = (rdmud_lock_t){0};
    for (int i = 0; i < LINES; i++) {
        sums[i].value = 0;
    }
    is_refused = !has_membarrier;
    if (!rdmud_lock_allow_bias() && has_membarrier) {
        print_message("the kernel refuses membarrier\n");
        skip();
    }
    barriers = overlaps = 0;
    must_stop = false;
}

static void bias__returns_after_the_helper_has_revoked_it(void **state)
{
    (void) state;
    begin(true);
    for (int round = 1; round <= 20; round++) {
        assert_true(visit_often());
        run_thread(visit_as_helper, NULL);
        run_thread(visit_as_helper, NULL);
        assert_int_equal(round, barriers);
        assert_false(visit());
        assert_false(visit());
    }
}

static void bias__returns_at_once_after_a_rare_visit(void **state)
{
    begin(true);
    assert_true(visit_often());
    run_thread(visit_as_helper, state);
    run_thread(visit_as_helper, NULL);
    assert_false(visit());
    assert_true(visit());
}

static void bias__stays_with_its_first_owner(void **state)
{
    (void) state;
    bool was_cheap = true;
    begin(true);
    assert_true(visit_often());
    run_thread(visit_often_from_thread, &was_cheap);
    assert_false(was_cheap);
    assert_true(visit_often());
}

static void bias__is_seldom_given_while_threads_take_turns(void **state)
{
    (void) state;
    bool was_cheap = false;
    begin(true);
    for (int turn = 0; turn < 50; turn++) {
        (void) visit_often();
        run_thread(visit_often_from_thread, &was_cheap);
    }
    assert_in_range(barriers, 1, 5);
}

static void bias__is_never_given_without_membarrier(void **state)
{
    (void) state;
    begin(false);
    assert_false(visit_often());
}

static void bias__ends_when_membarrier_is_refused_later(void **state)
{
    (void) state;
    begin(true);
    assert_true(visit_often());
    is_refused = true;
    run_thread(visit_as_helper, NULL);
    assert_false(visit_often());
}

static void bias__works_in_a_forked_child(void **state)
{
    (void) state;
    begin(true);
    assert_true(visit_often());
    pid_t child = fork();
    if (0 == child) {
        run_thread(visit_as_helper, NULL);
        _exit(1 == barriers && visit_often() ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_int_equal(0, status);
}

static void *visit_once(void *unused)
{
    (void) visit();
    return unused;
}

static void unlock__tells_whether_a_thread_was_waiting(void **state)
{
    (void) state;
    begin(true);
    rdmud_lock_as_helper(&lock, true);
    assert_false(rdmud_unlock_mutex(&lock));
    /* The thread may not have fallen asleep yet, so it gets more time in each attempt. */
    bool has_woken = false;
    for (useconds_t pause = 1000; !has_woken && pause < 10000000; pause *= 2) {
        pthread_t thread;
        rdmud_lock_as_helper(&lock, true);
        assert_int_equal(0, pthread_create(&thread, NULL, visit_once, NULL));
        usleep(pause);
        has_woken = rdmud_unlock_mutex(&lock);
        assert_int_equal(0, pthread_join(thread, NULL));
    }
    assert_true(has_woken);
}

static void *keep_visiting(void *count)
{
    for (; !must_stop; ++*(long *) count) {
        (void) visit();
    }
    return NULL;
}

/* The pauses let an owner earn the bias again, so that most of the helper's visits revoke it. */
static void stress(int thread_count)
{
    pthread_t threads[3];
    long counts[3] = {0};
    for (int i = 0; i < thread_count; i++) {
        assert_int_equal(0, pthread_create(&threads[i], NULL, keep_visiting, &counts[i]));
    }
    long visits = 0;
    for (time_t end = time(NULL) + MOST_SECONDS; visits < VISITS && time(NULL) < end; visits++) {
        usleep(10);
        (void) visit_as_helper(0 == visits % 2 ? NULL : &visits);
    }
    must_stop = true;
    for (int i = 0; i < thread_count; i++) {
        assert_int_equal(0, pthread_join(threads[i], NULL));
    }
    assert_int_equal(0, overlaps);
    assert_int_equal(visits + counts[0] + counts[1] + counts[2], sums[0].value);
    assert_false(rdmud_lock_is_held(&lock));
}

static void lock__excludes_the_helper(void **state)
{
    (void) state;
    begin(true);
    stress(1);
    assert_true(barriers > 0);
}

static void lock__excludes_several_threads(void **state)
{
    (void) state;
    begin(true);
    stress(3);
}

static void lock__excludes_without_membarrier(void **state)
{
    (void) state;
    begin(false);
    stress(2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bias__returns_after_the_helper_has_revoked_it),
        cmocka_unit_test(bias__returns_at_once_after_a_rare_visit),
        cmocka_unit_test(bias__stays_with_its_first_owner),
        cmocka_unit_test(bias__is_seldom_given_while_threads_take_turns),
        cmocka_unit_test(bias__is_never_given_without_membarrier),
        cmocka_unit_test(bias__ends_when_membarrier_is_refused_later),
        cmocka_unit_test(bias__works_in_a_forked_child),
        cmocka_unit_test(unlock__tells_whether_a_thread_was_waiting),
        cmocka_unit_test(lock__excludes_the_helper),
        cmocka_unit_test(lock__excludes_several_threads),
        cmocka_unit_test(lock__excludes_without_membarrier),
    };
    return cmocka_run_group_tests_name("lock", tests, NULL, NULL);
}
