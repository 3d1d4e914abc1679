# tests/fuzz/run builds the fuzzers, which need clang.
EXTRA_DIST += tests/fuzz

# For tests/mpi/plans/strays.sh.
check_PROGRAMS += tests/mpi/strays
tests_mpi_strays_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_mpi_strays_LDADD = $(MPI_LIBS)
