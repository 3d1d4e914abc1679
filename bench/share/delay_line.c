/* Delays IP packets, for kernels that lack netem.
 *   delay_line INTERFACE MICROSECONDS
 * Whatever is routed to that TUN interface comes out of it again so much later. */
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    CAPACITY = 8192,
    LONGEST_PACKET = 1500,
    SECOND = 1000000000,
};

static struct packet {
    int64_t due;
    ssize_t length;
    char bytes[LONGEST_PACKET];
} ring[CAPACITY];

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t) time.tv_sec * SECOND + time.tv_nsec;
}

static int attach(const char *interface)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (tun < 0 || 0 != ioctl(tun, TUNSETIFF, &request)) {
        err(EXIT_FAILURE, "cannot attach to %s", interface);
    }
    return tun;
}

int main(int argc, char **argv)
{
    if (3 != argc) {
        errx(EXIT_FAILURE, "usage: delay_line INTERFACE MICROSECONDS");
    }
    int tun = attach(argv[1]);
    int64_t delay = 1000 * strtoll(argv[2], NULL, 10);
    for (size_t first = 0, end = 0;;) {
        struct packet *oldest = &ring[first % CAPACITY];
        struct packet *next = &ring[end % CAPACITY];
        int64_t left = first == end ? SECOND : oldest->due - now();
        bool has_room = end - first < CAPACITY;
        if (left <= 0) {
            if (write(tun, oldest->bytes, (size_t) oldest->length) < 0) {
                err(EXIT_FAILURE, "cannot write to %s", argv[1]);
            }
            first++;
        } else if (has_room && (next->length = read(tun, next->bytes, sizeof next->bytes)) > 0) {
            next->due = now() + delay;
            end++;
        } else {
            ppoll(&(struct pollfd){.fd = tun, .events = has_room ? POLLIN : 0}, 1,
                  &(struct timespec){left / SECOND, left % SECOND}, NULL);
        }
    }
}
