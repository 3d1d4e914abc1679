ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
AM_CFLAGS = $(RDMUD_CFLAGS)

component_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = autogen.pl CONTRIBUTING.md LICENSE README.md docs scripts

include core/Makefile.mk
include link/Makefile.mk
include common_rdmud/Makefile.mk
include btl_rdmud/Makefile.mk
include mtl_rdmud/Makefile.mk
include tools/Makefile.mk
include tests/mpi/Makefile.mk
include tests/tools/Makefile.mk
include tests/strict/Makefile.mk
include tests/fuzz/Makefile.mk
include tests/endurance/Makefile.mk
include bench/Makefile.mk

if HAVE_CMOCKA
include tests/unit/Makefile.mk
include tests/link/Makefile.mk
else
check-local:
	@echo "The unit tests need cmocka: install libcmocka-dev and configure again." >&2; exit 1
endif

.PHONY: test-programs
test-programs: $(check_PROGRAMS) $(check_LTLIBRARIES)
