# Not among TESTS: tests/mpi/plans/tools.sh starts it.
check_PROGRAMS += tests/tools/big_cluster
tests_tools_big_cluster_SOURCES = tests/tools/big_cluster.c
tests_tools_big_cluster_LDADD = libtools.la

EXTRA_DIST += tests/tools/check.sh tests/tools/expect.sh tests/tools/info.sh tests/tools/selftest.sh
