# The strict device, and the sweep of failing calls.
if HAVE_CMOCKA
if HAVE_VERBS
check_LTLIBRARIES += tests/strict/device.la tests/strict/faults.la
check_PROGRAMS += tests/strict/test_rules
TESTS += tests/strict/test_rules
endif
endif

# For LD_PRELOAD. Without an -rpath, libtool would make no shared object.
preload_ldflags = -module -avoid-version -rpath $(abs_builddir)

tests_strict_device_la_SOURCES = tests/strict/device.c
tests_strict_device_la_LIBADD = tests/link/libmodel.la
tests_strict_device_la_LDFLAGS = $(preload_ldflags) -Wl,-Bsymbolic \
    -export-symbols-regex '^(_?ibv_|efadv_|model_run_alone$$)'

tests_strict_faults_la_SOURCES = tests/strict/faults.c tests/strict/faults.h \
    tests/strict/faults_libc.c tests/strict/faults_rdmacm.c tests/strict/faults_verbs.c
tests_strict_faults_la_LIBADD = -ldl $(VERBS_LIBS)
tests_strict_faults_la_LDFLAGS = $(preload_ldflags)

tests_strict_test_rules_SOURCES = tests/strict/test_rules.c
tests_strict_test_rules_CFLAGS = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
tests_strict_test_rules_LDADD = tests/link/libmodel.la $(CMOCKA_LIBS) $(VERBS_LIBS)

EXTRA_DIST += tests/strict/jobs.sh tests/strict/sweep.sh
