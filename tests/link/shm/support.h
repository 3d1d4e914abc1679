/* What the shared-memory tests share: child processes, and rings that must open. */
#ifndef RDMUD_TESTS_LINK_SHM_SUPPORT_H
#define RDMUD_TESTS_LINK_SHM_SUPPORT_H

#include "link/shm/shm.h"
#include "tests/link/support.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 120
};

/* Runs `body` in a child, which aborts if an assertion fails and does not outlive the test. */
static inline pid_t start_child(void (*body)(void *argument), void *argument)
{
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (0 == child) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(PATIENCE_SECONDS);
        body(argument);
        _exit(0);
    }
    return child;
}

static inline void expect_success(pid_t child)
{
    int status;
    assert_int_equal(child, waitpid(child, &status, 0));
    assert_int_equal(0, status);
}

static inline rdmud_shm_t open_ring(size_t bytes)
{
    rdmud_shm_t shm;
    char why_not[RDMUD_TEXT_SIZE];
    if (!rdmud_shm_open(&shm, bytes, why_not)) {
        fail_msg("%s", why_not);
    }
    return shm;
}

static inline rdmud_shm_peer_t attach_to(const rdmud_shm_address_t *address)
{
    rdmud_shm_peer_t peer;
    char why_not[RDMUD_TEXT_SIZE];
    if (!rdmud_shm_attach(&peer, address, why_not)) {
        fail_msg("%s", why_not);
    }
    return peer;
}

#endif
