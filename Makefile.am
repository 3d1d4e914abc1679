ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)

check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy CONTRIBUTING.md LICENSE README.md autogen.pl configure.m4 \
    in-tree.am pyproject.toml bench debian docs packaging scripts tests

LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_COMPILER = $(top_srcdir)/scripts/tap-test

include product.mk
include tools/selftest.mk
include tests/mpi/Makefile.mk
include tests/tools/Makefile.mk
include tests/strict/Makefile.mk
include tests/device/Makefile.mk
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

# Whole folders are distributed, so take out what a build within the source has left in them.
dist-hook:
	chmod -R u+w $(distdir)
	cd $(distdir) && rm -f $(check_PROGRAMS) $(pkglibexec_PROGRAMS) $(TEST_LOGS) && \
	    find . \( -name .deps -o -name .libs -o -name .dirstamp -o -name '*.o' -o -name '*.l[oa]' \
	        -o -name '*.trs' -o -name '*~' -o -name __pycache__ \) -prune -exec rm -rf {} +

install-data-hook:
	@OMPI_INFO=$(OMPI_INFO) $(srcdir)/scripts/warn-of-pmix

distclean-local:
	rm -rf ompi-headers

# The components would otherwise go into the real Open MPI's folder.
AM_DISTCHECK_CONFIGURE_FLAGS = --with-component-dir="$$dc_install_base/components" \
    MPICC=$(MPICC) --with-ompi-source=$(OMPI_SOURCE)
