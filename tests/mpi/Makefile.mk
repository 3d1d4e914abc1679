# tests/mpi/run starts it in the rigs, and tools/selftest.mk installs it.
tests_mpi_cases_SOURCES = \
	tests/mpi/absence.c \
	tests/mpi/accumulates.c \
	tests/mpi/address_space.c \
	tests/mpi/atomics.c \
	tests/mpi/cases.h \
	tests/mpi/collectives.c \
	tests/mpi/communicators.c \
	tests/mpi/datatypes.c \
	tests/mpi/dynamic.c \
	tests/mpi/eager.c \
	tests/mpi/failures.c \
	tests/mpi/failures.h \
	tests/mpi/floods.c \
	tests/mpi/footprint.c \
	tests/mpi/forks.c \
	tests/mpi/from_groups.c \
	tests/mpi/huge.c \
	tests/mpi/large.c \
	tests/mpi/lifetimes.c \
	tests/mpi/main.c \
	tests/mpi/many_accesses.c \
	tests/mpi/matching.c \
	tests/mpi/memory_watch.h \
	tests/mpi/message.c \
	tests/mpi/modes.c \
	tests/mpi/one_sided.c \
	tests/mpi/order.c tests/mpi/parting.c \
	tests/mpi/overlap.c \
	tests/mpi/partitioned.c \
	tests/mpi/peers.c \
	tests/mpi/posted.c \
	tests/mpi/sizes.c \
	tests/mpi/stale.c \
	tests/mpi/stops.c \
	tests/mpi/threads.c \
	tests/mpi/window.c \
	tests/mpi/window.h
tests_mpi_cases_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_mpi_cases_LDADD = $(MPI_LIBS) -ldl

EXTRA_DIST += \
	.clang-tidy docs/testing.md \
	scripts/check scripts/check-ompi5 scripts/lib.sh scripts/lint \
	scripts/results.sh \
	tests/mpi/configure.sh tests/mpi/job.sh tests/mpi/plan.sh tests/mpi/plans tests/mpi/reports.awk \
	tests/mpi/devices.sh tests/mpi/run tests/mpi/usage.sh \
	tests/mpi/race_filter.c tests/mpi/race_suppressions \
	tests/rig/guest tests/rig/guest-boot tests/rig/guest-init tests/rig/two-hosts

check_PROGRAMS += tests/mpi/variables
tests_mpi_variables_CPPFLAGS = $(tests_mpi_cases_CPPFLAGS)
tests_mpi_variables_LDADD = $(MPI_LIBS)

check_PROGRAMS += tests/mpi/sessions
tests_mpi_sessions_CPPFLAGS = $(tests_mpi_cases_CPPFLAGS)
tests_mpi_sessions_LDADD = $(MPI_LIBS)

check_LTLIBRARIES += tests/mpi/other_version.la
tests_mpi_other_version_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tests_mpi_other_version_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_mpi_other_version_la_LIBADD = -ldl

check_LTLIBRARIES += tests/mpi/memory_watch.la
tests_mpi_memory_watch_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_mpi_memory_watch_la_LIBADD = -ldl

check_LTLIBRARIES += tests/mpi/helper_watch.la
tests_mpi_helper_watch_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_mpi_helper_watch_la_LIBADD = -ldl

EXTRA_DIST += tests/link/two-sockets.xml
