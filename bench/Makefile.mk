check_PROGRAMS += bench/path_length bench/scale bench/steady
TESTS += bench/test_reports

bench_microbench_SOURCES = \
    bench/micro/arrival.c \
    bench/micro/during_bulk.c \
    bench/micro/main.c \
    bench/micro/matching.c \
    bench/micro/one_sided.c \
    bench/micro/overlap.c \
    bench/micro/ping_pong.c \
    bench/micro/pipeline.c \
    bench/micro/probes.h \
    bench/micro/stamps.c \
    bench/micro/stamps.h \
    bench/micro/stream.c \
    bench/micro/support.c \
    bench/micro/support.h
bench_microbench_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_microbench_LDADD = $(MPI_LIBS) -lm

bench_path_length_SOURCES = bench/path_length.c bench/meeting.c bench/meeting.h bench/micro/support.c
bench_path_length_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_path_length_LDADD = $(MPI_LIBS)

check_PROGRAMS += bench/bulk bench/delay_line
bench_bulk_SOURCES = bench/share/bulk.c bench/micro/support.c
bench_bulk_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_bulk_LDADD = $(MPI_LIBS)
bench_delay_line_SOURCES = bench/share/delay_line.c

bench_scale_LDADD = libcore.la

bench_steady_SOURCES = bench/steady.c bench/micro/support.c tests/mpi/memory_watch.c
bench_steady_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_steady_LDADD = $(MPI_LIBS) -ldl

if HAVE_VERBS
check_PROGRAMS += bench/count_work
endif
bench_count_work_SOURCES = bench/work/main.c bench/work/meters.c bench/work/meters.h \
    bench/meeting.c bench/micro/support.c
bench_count_work_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_count_work_LDFLAGS = -export-dynamic
bench_count_work_LDADD = $(MPI_LIBS) -ldl

EXTRA_DIST += \
    bench/README.md \
    bench/by_rank \
    bench/check_reports.awk \
    bench/check_ucx.awk \
    bench/count_scale \
    bench/lib.sh \
    bench/newer_peers.sh \
    bench/osu.sh \
    bench/plan.sh \
    bench/programs.sh \
    bench/report \
    bench/rounds \
    bench/run \
    bench/share/run \
    bench/tables \
    bench/test_reports
