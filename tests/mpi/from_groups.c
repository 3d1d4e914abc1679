/* Communicators of MPI sessions, which have extended CIDs, beside MPI_COMM_WORLD. */
#include "tests/mpi/cases.h"

#include <stdio.h>

#if OMPI_MAJOR_VERSION >= 5
enum {
    TAG = 6,
    SESSIONS = 2,
    KINDS = 5, /* of communicators in each */
    COMMS = 1 + SESSIONS * KINDS,
};

/* A communicator, and the partner's rank in it. */
typedef struct channel {
    MPI_Comm comm;
    int partner;
} channel_t;

MPI_Comm comm_from_group(MPI_Group *group)
{
    MPI_Comm comm;
    MPI_Group world;
    int first = 0;
    int size = 0;
    char tag[32];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(*group, 1, &(int){0}, world, &first);
    MPI_Group_size(*group, &size);
    (void) snprintf(tag, sizeof(tag), "%d-from-%d", size, first);
    MPI_Comm_create_from_group(*group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&world);
    MPI_Group_free(group);
    return comm;
}

static MPI_Group ranks_of(MPI_Session session, int first, int last, int stride)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{first, last, stride}}, &group);
    MPI_Group_free(&world);
    return group;
}

static MPI_Comm comm_of(MPI_Session session, int first, int last, int stride)
{
    MPI_Group group = ranks_of(session, first, last, stride);
    return comm_from_group(&group);
}

static MPI_Comm between_halves(MPI_Session session)
{
    const int half = job.size / 2;
    MPI_Comm comm;
    MPI_Group halves[] = {ranks_of(session, 0, half - 1, 1),
                          ranks_of(session, half, job.size - 1, 1)};
    MPI_Intercomm_create_from_groups(halves[!job.leads], 0, halves[job.leads], 0, "halves",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
    return comm;
}

static void open_channels(MPI_Session session, channel_t channels[KINDS])
{
    const int half = job.size / 2;
    const int last = job.size - 1;
    const int leader = job.rank % half;
    channels[0] = (channel_t){comm_of(session, 0, last, 1), job.partner};
    channels[1] = (channel_t){comm_of(session, last, 0, -1), last - job.partner};
    channels[2] = (channel_t){comm_of(session, leader, leader + half, half), job.leads};
    channels[3] = (channel_t){between_halves(session), leader};
    channels[4].partner = job.partner;
    MPI_Comm_dup(channels[0].comm, &channels[4].comm);
}

/* Only the communicator tells these messages apart, and the last is received first. */
static void exchange_on_all(const channel_t channels[COMMS], size_t size)
{
    MPI_Request requests[COMMS];
    message_t sent[COMMS];
    for (int i = 0; i < COMMS; i++) {
        sent[i] = message_to(job.partner, (uint64_t) i, size);
        MPI_Isend(MESSAGE_BUFFER(sent[i]), channels[i].partner, TAG, channels[i].comm,
                  &requests[i]);
    }
    for (int i = COMMS - 1; i >= 0; i--) {
        MPI_Status status;
        message_t message = message_from(job.partner, (uint64_t) i, size);
        if (8 == size) {
            MPI_Recv(MESSAGE_BUFFER(message), MPI_ANY_SOURCE, TAG, channels[i].comm, &status);
        } else {
            MPI_Message handle;
            MPI_Mprobe(channels[i].partner, MPI_ANY_TAG, channels[i].comm, &handle, &status);
            MPI_Mrecv(MESSAGE_BUFFER(message), &handle, &status);
        }
        expect(channels[i].partner == status.MPI_SOURCE, "the source is %d", status.MPI_SOURCE);
        message_verify(&message, NULL);
    }
    for (int i = 0; i < COMMS; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE); /* one call may not span sessions */
        message_free(&sent[i]);
    }
}

TEST_CASE(sessions_beside_world)
{
    MPI_Session sessions[SESSIONS];
    channel_t channels[COMMS] = {{MPI_COMM_WORLD, job.partner}};
    MPI_Comm own = MPI_COMM_NULL;
    if (job.leads) { /* so that partners have different indexes for each communicator */
        MPI_Comm_dup(MPI_COMM_SELF, &own);
    }
    for (int i = 0; i < SESSIONS; i++) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[i]);
        open_channels(sessions[i], &channels[1 + i * KINDS]);
    }
    exchange_on_all(channels, 8);
    exchange_on_all(channels, capped(300 * KIB));
    for (int i = 1; i < COMMS; i++) {
        MPI_Comm_free(&channels[i].comm);
    }
    for (int i = 0; i < SESSIONS; i++) {
        MPI_Session_finalize(&sessions[i]);
    }
    if (job.leads) {
        MPI_Comm_free(&own);
    }
}
#endif
