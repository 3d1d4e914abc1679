/* The limit on pinned memory. A hard limit can only fall, so the order of the cases matters. */
#include "tests/link/support.h"

#include "link/verbs/memlock.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    HARD = 65536 /* no system allows less by default */
};

static void allowance__raises_the_soft_limit(void **state)
{
    (void) state;
    limit_memlock(4096, HARD);
    assert_int_equal(4096, rdmud_memlock_limit());
    assert_int_equal(HARD, rdmud_memlock_allowance());
    assert_int_equal(HARD, rdmud_memlock_limit());
}

static void allowance__does_not_exempt_the_root_of_a_container(void **state)
{
    (void) state;
    pid_t child = fork();
    if (0 == child) {
        _exit(0 != unshare(CLONE_NEWUSER) ? EXIT_SKIPPED : HARD != rdmud_memlock_allowance());
    }
    int status = 0;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_true(WIFEXITED(status));
    if (EXIT_SKIPPED == WEXITSTATUS(status)) {
        print_message("this system lets the user create no namespace\n");
        skip();
    }
    assert_int_equal(0, WEXITSTATUS(status));
}

static void reserve__refuses_the_link_that_does_not_fit(void **state)
{
    (void) state;
    char why_not[RDMUD_TEXT_SIZE];
    assert_true(rdmud_memlock_reserve(40000, why_not));
    assert_false(rdmud_memlock_reserve(30000, why_not));
    assert_contains(why_not, "70000 bytes must be pinned and the memlock limit is 65536");
    assert_contains(why_not, "LimitMEMLOCK=infinity in the systemd unit of slurmd or sshd");
    rdmud_memlock_release(40000);
    assert_true(rdmud_memlock_reserve(30000, why_not));
    rdmud_memlock_release(30000);
}

static void share__divides_half_of_what_is_spare(void **state)
{
    (void) state;
    char why_not[RDMUD_TEXT_SIZE];
    assert_true(rdmud_memlock_reserve(HARD - 9000, why_not));
    assert_int_equal(HARD - 4500, rdmud_memlock_share(HARD - 9000));
    assert_true(rdmud_memlock_reserve(1000, why_not));
    assert_int_equal(HARD - 7000, rdmud_memlock_share(HARD - 9000));
    assert_int_equal(3000, rdmud_memlock_share(1000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allowance__raises_the_soft_limit),
        cmocka_unit_test(allowance__does_not_exempt_the_root_of_a_container),
        cmocka_unit_test(reserve__refuses_the_link_that_does_not_fit),
        cmocka_unit_test(share__divides_half_of_what_is_spare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
