/* A job of two ranks, each of which sends bad packets to its own port while they exchange messages.
 *
 *   strays btl|mtl PORT FOLDER
 *
 * A rank learns its address, and what real packets look like, by listening to what comes for PORT
 * in its network namespace. The first job only leaves those packets in FOLDER. A second one gets
 * them again, with noise and with its own packets cut short. Each must be counted, the messages
 * must be right, and memory must not grow. */
#include "core/wire.h"
#include "tests/sim/payload.h"
#include "tests/sim/random.h"

#include <limits.h>
#include <mpi.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    MAX_SAMPLES = 64,
    MAX_LENGTH = 1500,
    LONGEST_MESSAGE = 10000,
    ROUNDS = 40,
    WARM_ROUNDS = 8,
    BATCHES = 200,        /* in a round */
    BATCH = 16,           /* packets: few enough never to overflow the socket */
    MOST_GROWTH = 1 << 20 /* bytes: ten for each packet */
};

#define EXPECT(condition) ((condition) ? (void) 0 : give_up(__LINE__, #condition))

typedef struct packet {
    size_t length;
    union {
        struct {
            rdmud_header_t header;
            rdmud_record_t record;
        };
        uint8_t bytes[MAX_LENGTH];
    };
} packet_t;

typedef struct samples {
    size_t count;
    packet_t packets[MAX_SAMPLES];
} samples_t;

static int rank;
static struct sockaddr_in own_address = {.sin_family = AF_INET};
static samples_t present, earlier;
static sim_random_t chance;

static struct {
    const char *name;
    MPI_T_pvar_handle handle;
    unsigned long long expected;
} counters[] = {{.name = "stray_packets"}, {.name = "malformed_packets"}};
static MPI_T_pvar_session session;

static void give_up(int line, const char *condition)
{
    fprintf(stderr, "strays.c:%d: rank %d: not true: %s\n", line, rank, condition);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* Every other message fits one packet. */
static void exchange(int serial, void (*meanwhile)(void))
{
    static uint8_t out[LONGEST_MESSAGE], in[LONGEST_MESSAGE];
    int length = 0 == serial % 2 ? 100 + serial : LONGEST_MESSAGE - serial;
    MPI_Request requests[2];
    sim_payload_fill(out, length, 2 * serial + rank);
    MPI_Irecv(in, length, MPI_BYTE, !rank, serial, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, length, MPI_BYTE, !rank, serial, MPI_COMM_WORLD, &requests[1]);
    if (NULL != meanwhile) {
        meanwhile();
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT(sim_payload_matches(in, length, 2 * serial + !rank));
}

static void take_samples(void)
{
    int tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, htons(ETHERTYPE_IP));
    EXPECT(tap >= 0);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int serial = 0; serial < 6; serial++) {
        exchange(serial, NULL);
    }
    struct __attribute__((packed)) {
        struct iphdr ip;
        struct udphdr udp;
        uint8_t bytes[MAX_LENGTH];
    } frame;
    const ssize_t heads = sizeof(frame) - MAX_LENGTH;
    for (ssize_t length; (length = recv(tap, &frame, sizeof(frame), 0)) >= 0;) {
        if (length > heads && IPPROTO_UDP == frame.ip.protocol
            && own_address.sin_port == frame.udp.dest && present.count < MAX_SAMPLES) {
            own_address.sin_addr.s_addr = frame.ip.daddr;
            packet_t *packet = &present.packets[present.count++];
            packet->length = length - heads;
            memcpy(packet->bytes, frame.bytes, packet->length);
        }
    }
    close(tap);
    EXPECT(0 != present.count);
}

/* Returns false if no job came before, and then leaves samples for the next. */
static bool load_earlier_samples(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/samples.%d", folder, rank);
    bool is_first = 0 != access(path, F_OK);
    FILE *file = fopen(path, is_first ? "w" : "r");
    EXPECT(NULL != file);
    EXPECT(1
           == (is_first ? fwrite(&present, sizeof(present), 1, file)
                        : fread(&earlier, sizeof(earlier), 1, file)));
    EXPECT(0 == fclose(file));
    return !is_first;
}

/* One of this job's, which holds one whole message: any shorter part of it is impossible. */
static packet_t whole_packet(void)
{
    const packet_t *packet = present.packets;
    while (RDMUD_PACKET_WHOLE != packet->header.kind
           || packet->length
                  != sizeof(packet->header) + sizeof(packet->record) + packet->record.length) {
        EXPECT(++packet < present.packets + present.count);
    }
    return *packet;
}

static packet_t draw_bad_packet(void)
{
    packet_t packet = earlier.packets[sim_random(&chance) % earlier.count];
    bool is_malformed = false;
    switch (sim_between(&chance, 0, 4)) {
    case 0: /* as the earlier job sent it */
        break;
    case 1: /* as if that job had had this one's number */
        packet.header.sender = present.packets->header.sender;
        break;
    case 2: /* the first packet of yet another process */
        packet.header.sender = sim_random(&chance);
        packet.header.seq = packet.header.ack = RDMUD_FIRST_SEQ;
        break;
    case 3:
        packet.length = sim_any_scale(&chance, 0, MAX_LENGTH);
        sim_payload_fill(packet.bytes, packet.length, sim_random(&chance));
        packet.header.key = earlier.packets->header.key;
        break;
    default:
        packet = whole_packet();
        packet.length = sim_random(&chance) % packet.length;
        is_malformed = packet.length >= sizeof(packet.header);
    }
    counters[is_malformed].expected++;
    return packet;
}

static void await_counters(void)
{
    for (int i = 0; i < 2; i++) {
        unsigned long long count = 0;
        do {
            int has_message;
            MPI_Iprobe(MPI_ANY_SOURCE, ROUNDS, MPI_COMM_WORLD, &has_message, MPI_STATUS_IGNORE);
            EXPECT(!has_message);
            MPI_T_pvar_read(session, counters[i].handle, &count);
        } while (count < counters[i].expected);
        EXPECT(count == counters[i].expected);
    }
}

static void send_bad_packets(void)
{
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    EXPECT(0 == connect(sender, (struct sockaddr *) &own_address, sizeof(own_address)));
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BATCH; i++) {
            packet_t packet = draw_bad_packet();
            EXPECT((ssize_t) packet.length == send(sender, packet.bytes, packet.length, 0));
        }
        await_counters();
    }
    close(sender);
}

static long resident_bytes(void)
{
    long pages = 0;
    long shared_pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(NULL != file && 2 == fscanf(file, "%*d %ld %ld", &pages, &shared_pages));
    fclose(file);
    return (pages - shared_pages) * sysconf(_SC_PAGESIZE);
}

static void endure(const char *component)
{
    MPI_T_pvar_session_create(&session);
    for (int i = 0, index, count; i < 2; i++) {
        char name[64];
        snprintf(name, sizeof(name), "%s_rdmud_%s", component, counters[i].name);
        EXPECT(MPI_SUCCESS == MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index));
        MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i].handle, &count);
    }
    long before = 0;
    for (int round = 0; round < ROUNDS; round++) {
        before = WARM_ROUNDS == round ? resident_bytes() : before;
        exchange(round, send_bad_packets);
    }
    long growth = resident_bytes() - before;
    printf("strays: rank=%d stray=%llu malformed=%llu growth=%ld\n", rank, counters[0].expected,
           counters[1].expected, growth);
    EXPECT(growth <= MOST_GROWTH);
    MPI_T_pvar_session_free(&session);
}

int main(int argc, char **argv)
{
    int provided;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* huge pages come at any time, and look like growth */
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    EXPECT(4 == argc);
    own_address.sin_port = htons((uint16_t) strtol(argv[2], NULL, 10));
    take_samples();
    if (load_earlier_samples(argv[3])) {
        endure(argv[1]);
    }
    MPI_T_finalize();
    MPI_Finalize();
    return EXIT_SUCCESS;
}
