check_PROGRAMS += bench/microbench bench/path_length bench/scale bench/steady
TESTS += bench/test_reports

bench_microbench_SOURCES = \
    bench/micro/arrival.c \
    bench/micro/during_bulk.c \
    bench/micro/main.c \
    bench/micro/matching.c \
    bench/micro/ping_pong.c \
    bench/micro/probes.h \
    bench/micro/stream.c \
    bench/micro/support.c \
    bench/micro/support.h
bench_microbench_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_microbench_LDADD = $(MPI_LIBS)

bench_path_length_SOURCES = bench/path_length.c
bench_path_length_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_path_length_LDADD = $(MPI_LIBS)

bench_scale_LDADD = libcore.la

bench_steady_SOURCES = bench/steady.c bench/micro/support.c tests/mpi/memory_watch.c
bench_steady_CFLAGS = $(AM_CFLAGS) $(MPI_CFLAGS)
bench_steady_LDADD = $(MPI_LIBS) -ldl

EXTRA_DIST += \
    bench/README.md \
    bench/by_rank \
    bench/check_reports.awk \
    bench/count_scale \
    bench/lib.sh \
    bench/osu.sh \
    bench/plan.sh \
    bench/programs.sh \
    bench/report \
    bench/rounds \
    bench/run \
    bench/tables \
    bench/test_reports
