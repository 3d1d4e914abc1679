/* Processes that join later: spawned jobs, and jobs that meet through a port. Every job has
 * as many ranks as the first, so payload is counted by the receiver's rank in its own job. */
#include "tests/mpi/cases.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TAG = 12,
    VISITS = 6, /* of other jobs to one that lives long */
};

typedef enum role {
    PARENT,
    LONE_CHILD,
    ACCEPTING_CHILD,
    CONNECTING_CHILD
} role_t;

/* Ranks of different jobs have equal numbers, so the sender's role is part of the serial number. */
static void exchange_with_all(MPI_Comm other_job, role_t own, role_t theirs)
{
    const size_t sizes[] = {8, 3000, capped(300 * KIB), 0, 40};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (int step = 0; step < job.size; step++) {
            MPI_Status status;
            message_t out =
                message_to((job.rank + step) % job.size, ((uint64_t) own << 32) + i, sizes[i]);
            message_t in = message_from((job.rank + job.size - step) % job.size,
                                        ((uint64_t) theirs << 32) + i, sizes[i]);
            MPI_Sendrecv(MESSAGE_BUFFER(out), out.peer, TAG, MESSAGE_BUFFER(in), in.peer, TAG,
                         other_job, &status);
            message_free(&out);
            message_verify(&in, &status);
        }
    }
}

static void tell(MPI_Comm other_job, void *data, int count, MPI_Datatype type)
{
    MPI_Bcast(data, count, type, 0 == job.rank ? MPI_ROOT : MPI_PROC_NULL, other_job);
}

/* The launcher of Open MPI 4.1 misnumbers a spawned job that spans hosts, over any transport. */
static MPI_Info on_host_of(int rank)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Info info;
    MPI_Get_processor_name(host, &length);
    MPI_Bcast(host, sizeof(host), MPI_CHAR, rank, MPI_COMM_WORLD);
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", host);
    return info;
}

MPI_Comm spawn_case(char *name, int host_rank)
{
    char program[PATH_MAX] = "";
    char max_size[64];
    expect(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0, "no path to this program");
    snprintf(max_size, sizeof(max_size), "--max-size=%zu", job.max_size);
    char *arguments[] = {max_size, name, NULL};

    MPI_Comm children;
    MPI_Info where = on_host_of(host_rank);
    MPI_Comm_spawn(program, arguments, job.size, where, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&where);
    return children;
}

static MPI_Comm spawn(int role)
{
    MPI_Comm children = spawn_case("spawned", ACCEPTING_CHILD == role ? 0 : job.size - 1);
    tell(children, &role, 1, MPI_INT);
    exchange_with_all(children, PARENT, (role_t) role);
    return children;
}

/* Starts one job, which ends while this one goes on. */
TEST_CASE(spawn)
{
    MPI_Comm children = spawn(LONE_CHILD);
    MPI_Comm_disconnect(&children);
    stay_outside_mpi(job.pause / 5);
    exchange_messages(job.partner, job.partner, TAG, 0, 8);
}

/* Starts two jobs that know nothing of each other but a port's name. */
TEST_CASE(connect)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm accepting = spawn(ACCEPTING_CHILD);
    MPI_Comm connecting = spawn(CONNECTING_CHILD);
    MPI_Bcast(port, sizeof(port), MPI_CHAR, 0, accepting);
    tell(connecting, port, sizeof(port), MPI_CHAR);
    MPI_Comm_disconnect(&accepting);
    MPI_Comm_disconnect(&connecting);
}

static void accept_sibling(MPI_Comm parents)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm siblings;
    if (0 == job.rank) {
        MPI_Open_port(MPI_INFO_NULL, port);
    }
    tell(parents, port, sizeof(port), MPI_CHAR);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &siblings);
    exchange_with_all(siblings, ACCEPTING_CHILD, CONNECTING_CHILD);
    MPI_Comm_disconnect(&siblings);
    if (0 == job.rank) {
        MPI_Close_port(port);
    }
}

static void connect_to_sibling(MPI_Comm parents)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm siblings;
    MPI_Bcast(port, sizeof(port), MPI_CHAR, 0, parents);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &siblings);
    exchange_with_all(siblings, CONNECTING_CHILD, ACCEPTING_CHILD);
    MPI_Comm_disconnect(&siblings);
}

/* What the two cases above start. */
TEST_CASE(spawned)
{
    int role;
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    expect(MPI_COMM_NULL != parents, "this job was not spawned");
    MPI_Bcast(&role, 1, MPI_INT, 0, parents);
    exchange_with_all(parents, (role_t) role, PARENT);
    exchange_messages(job.partner, job.partner, TAG, 0, 3000);
    if (ACCEPTING_CHILD == role) {
        accept_sibling(parents);
    } else if (CONNECTING_CHILD == role) {
        connect_to_sibling(parents);
    }
    MPI_Comm_disconnect(&parents);
}

void outlast_visitor(void)
{
    for (int i = 0; i < 40; i++) {
        int found;
        stay_outside_mpi(0.01);
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    }
}

/* The shared free lists grow now and then, but a process that is kept would show at every visit. */
static void expect_to_stay_flat(void (*be_visited)(int visit))
{
    size_t bytes = 0;
    bool has_always_grown = true;
    for (int visit = 0; visit < VISITS; visit++) {
        be_visited(visit);
        outlast_visitor();
        has_always_grown &= rdmud_bytes() > bytes;
        bytes = rdmud_bytes();
        fprintf(stderr, "cases: visit=%d rdmud_bytes=%zu rings=%zu\n", visit, bytes,
                mapped_rings());
    }
    expect(!has_always_grown, "rdmud's memory grew with every job that came and went");
    expect(mapped_rings() <= 3 * (size_t) job.size, "%zu rings are mapped", mapped_rings());
}

static void spawn_visitor(int visit)
{
    (void) visit;
    MPI_Comm children = spawn(LONE_CHILD);
    MPI_Comm_disconnect(&children);
}

TEST_CASE(spawn_often)
{
    expect_to_stay_flat(spawn_visitor);
}

static void name_port_file(char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/port", job.folder);
}

static char server_port[MPI_MAX_PORT_NAME];

/* Whoever starts the clients leaves a file when each has ended. */
static void accept_visitor(int visit)
{
    MPI_Comm client;
    MPI_Comm_accept(server_port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
    exchange_with_all(client, ACCEPTING_CHILD, CONNECTING_CHILD);
    MPI_Comm_disconnect(&client);
    expect(await_file(0, visit), "client %d did not end", visit);
}

/* Accepts jobs that run the next case, each from an mpirun of its own. The port's name is passed as
 * the target of a symbolic link, which appears whole. */
TEST_CASE(server)
{
    if (0 == job.rank) {
        char path[PATH_MAX];
        name_port_file(path);
        MPI_Open_port(MPI_INFO_NULL, server_port);
        expect(0 == symlink(server_port, path), "cannot create %s", path);
    }
    expect_to_stay_flat(accept_visitor);
}

TEST_CASE(client)
{
    char path[PATH_MAX];
    MPI_Comm server;
    name_port_file(path);
    expect(readlink(path, server_port, sizeof(server_port) - 1) > 0, "cannot read %s", path);
    MPI_Comm_connect(server_port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    exchange_with_all(server, CONNECTING_CHILD, ACCEPTING_CHILD);
    MPI_Comm_disconnect(&server);
}
