/* The parameters that belong to one component. They are listed here because a job may load only the
 * other one, which must still know these names. param.h explains the form of the tables. */
#ifndef RDMUD_COMPONENT_PARAMS_H
#define RDMUD_COMPONENT_PARAMS_H

#include "common_rdmud/ompi/param.h"
#include "core/engine.h"

#include <limits.h>

enum {
    /* More than any of ob1's headers, and than the data that it sends along inline. */
    MCA_BTL_RDMUD_SMALL_SIZE = 512,
};

/* clang-format off */
#define MCA_BTL_RDMUD_PARAMS(X) \
    X(NUMBER, eager_limit, 4, "64k", (MCA_BTL_RDMUD_SMALL_SIZE, RDMUD_MAX_MESSAGE), \
      "Largest message, in bytes with its header, that is sent before its receive is posted") \
    X(NUMBER, rndv_eager_limit, 4, "32k", (0, RDMUD_MAX_MESSAGE), \
      "Bytes of a larger message that go along with its RTS; eager_limit caps it") \
    X(NUMBER, max_send_size, 4, "120k", (MCA_BTL_RDMUD_SMALL_SIZE, RDMUD_MAX_MESSAGE), \
      "Bytes in each fragment of the rest of such a message") \
    X(NUMBER, exclusivity, 7, "1000", (0, INT_MAX), \
      "For each peer, the BTL with the highest value carries the messages; tcp has 100 and " \
      "shared memory 65536") \
    X(NUMBER, latency, 5, "10", (0, INT_MAX), \
      "Rank by latency among BTLs of equal exclusivity; the lowest sends first fragments, " \
      "and in a tie the other BTL does") \
    X(NUMBER_OR_AUTO, bandwidth, 5, "auto", (1, INT_MAX), \
      "Megabits per second, to share large messages with such BTLs. auto is the port's speed") \
    X(NUMBER, free_list_num, 6, "4", (0, 1 << 20), "Descriptors of each size to make at the start") \
    X(NUMBER, free_list_max, 6, "-1", (-1, INT_MAX), \
      "Most descriptors to keep of each size but the smallest. With a limit, contiguous sends " \
      "wait in the program's buffer, large messages wait for a descriptor, and a first fragment " \
      "that must be copied borrows memory until it is sent. -1 or 0: no limit") \
    X(NUMBER, free_list_inc, 6, "4", (1, 1 << 20), "Descriptors to add when none is free")
/* clang-format on */

/* clang-format off */
#define MTL_PARAMS(X) \
    X(NUMBER, rendezvous_threshold, 4, "64k", (0, RDMUD_MAX_MESSAGE / 2), \
      "Largest message to another host, in bytes, that is sent before its receive is posted") \
    X(NUMBER, shm_threshold, 4, "16k", (0, RDMUD_MAX_MESSAGE / 2), \
      "The same within a host, where an eighth of shm_size caps it") \
    X(NUMBER, unexpected_budget, 4, "64m", (0, INT_MAX), \
      "Bytes of messages that may wait for their receives. Beyond that, senders send only " \
      "envelopes, and such sends complete when they are matched") \
    X(SWITCH, pml_bypass, 5, "1", (), \
      "Answer simple sends and receives without pml/cm, which is faster, by replacing five " \
      "functions in Open MPI's tables. 0 leaves those calls to pml/cm") \
    X(NUMBER, priority, 7, "60", (0, INT_MAX), \
      "Rank of pml/cm among the PMLs when this MTL is named; ob1 has 20 and ucx up to 51")
/* clang-format on */

#endif
