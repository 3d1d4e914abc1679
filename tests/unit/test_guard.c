/* A send's completion and its free never overlap, whichever begins first. */
#include "workarounds/mtl/request_guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static ompi_request_t request;
static mtl_request_t guarded;
static atomic_int entered, inside, overlaps;

/* Long enough for the other call to begin. */
static void linger(void)
{
    overlaps += inside++;
    entered++;
    usleep(50000);
    inside--;
}

static void pml_complete(mca_mtl_request_t *done)
{
    (void) done;
    linger();
}

static int pml_free(ompi_request_t **freed)
{
    (void) freed;
    linger();
    return OMPI_SUCCESS;
}

static void *complete(void *unused)
{
    guarded.super.completion_callback(&guarded.super);
    return unused;
}

static void *release(void *unused)
{
    ompi_request_t *handle = &request;
    request.req_free(&handle);
    return unused;
}

static void expect_turns(void *(*first)(void *), void *(*second)(void *) )
{
    pthread_t thread;
    entered = overlaps = 0;
    request.req_free = pml_free;
    guarded.super = (mca_mtl_request_t){.ompi_req = &request, .completion_callback = pml_complete};
    mtl_guard_completion(&guarded);
    assert_int_equal(0, pthread_create(&thread, NULL, first, NULL));
    while (0 == entered) {
        usleep(100);
    }
    second(NULL);
    assert_int_equal(0, pthread_join(thread, NULL));
    assert_int_equal(2, entered);
    assert_int_equal(0, overlaps);
}

static void free__waits_for_a_completion(void **state)
{
    (void) state;
    expect_turns(complete, release);
}

static void completion__waits_for_a_free(void **state)
{
    (void) state;
    expect_turns(release, complete);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free__waits_for_a_completion),
        cmocka_unit_test(completion__waits_for_a_free),
    };
    return cmocka_run_group_tests_name("guard", tests, NULL, NULL);
}
