link_test_support = tests/link/support.c tests/link/support.h
rc_test_support = $(link_test_support) tests/link/rc_support.c tests/link/rc_support.h
verbs_model = tests/link/model_support.c
link_test_cflags = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
link_test_libs = liblink.la $(CMOCKA_LIBS)

link_tests = \
    tests/link/test_address \
    tests/link/test_port_list \
    tests/link/test_shm \
    tests/link/test_shm_copy \
    tests/link/test_udp \
    tests/link/test_udp_ports \
    tests/link/test_verbs_choice

# test_verbs and test_rc need a device, so they are only built; tests/rig/guest provides one.
if HAVE_VERBS
link_tests += tests/link/test_jobs_model tests/link/test_memlock
link_tests += tests/link/test_events_model tests/link/test_rc_model tests/link/test_verbs_model
check_PROGRAMS += tests/link/test_verbs tests/link/test_rc
check_LTLIBRARIES += tests/link/libmodel.la tests/link/verbs_faults.la
endif

check_PROGRAMS += $(link_tests)
TESTS += $(link_tests)

tests_link_libmodel_la_SOURCES = \
    tests/link/model_events.c tests/link/model_fabric.c tests/link/model_memory.c \
    tests/link/model_pairs.c tests/link/model_parts.h tests/link/model_queues.c \
    tests/link/model_rc.c tests/link/model_rules.h tests/link/model_ud.c \
    tests/link/model_verbs.c tests/link/model_verbs.h

tests_link_test_address_SOURCES = tests/link/test_address.c $(link_test_support)
tests_link_test_address_CFLAGS = $(link_test_cflags)
tests_link_test_address_LDADD = $(link_test_libs)

tests_link_test_events_model_SOURCES = tests/link/test_events_model.c $(rc_test_support) $(verbs_model)
tests_link_test_events_model_CFLAGS = $(link_test_cflags)
tests_link_test_events_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_test_jobs_model_SOURCES = tests/link/test_jobs_model.c $(rc_test_support) $(verbs_model)
tests_link_test_jobs_model_CFLAGS = $(link_test_cflags)
tests_link_test_jobs_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_test_memlock_SOURCES = tests/link/test_memlock.c $(link_test_support)
tests_link_test_memlock_CFLAGS = $(link_test_cflags)
tests_link_test_memlock_LDADD = $(link_test_libs)

tests_link_test_port_list_SOURCES = tests/link/test_port_list.c $(link_test_support)
tests_link_test_port_list_CFLAGS = $(link_test_cflags)
tests_link_test_port_list_LDADD = $(link_test_libs)

tests_link_test_shm_SOURCES = tests/link/test_shm.c tests/link/shm_support.h
tests_link_test_shm_CFLAGS = $(link_test_cflags)
tests_link_test_shm_LDADD = $(link_test_libs)

tests_link_test_shm_copy_SOURCES = tests/link/test_shm_copy.c tests/link/shm_support.h
tests_link_test_shm_copy_CFLAGS = $(link_test_cflags)
tests_link_test_shm_copy_LDADD = $(link_test_libs)

tests_link_test_rc_SOURCES = tests/link/test_rc.c $(rc_test_support)
tests_link_test_rc_CFLAGS = $(link_test_cflags)
tests_link_test_rc_LDADD = $(link_test_libs)

tests_link_test_rc_model_SOURCES = tests/link/test_rc_model.c $(rc_test_support) $(verbs_model)
tests_link_test_rc_model_CFLAGS = $(link_test_cflags)
tests_link_test_rc_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_test_udp_SOURCES = tests/link/test_udp.c $(link_test_support)
tests_link_test_udp_CFLAGS = $(link_test_cflags)
tests_link_test_udp_LDFLAGS = -Wl,--wrap=syscall
tests_link_test_udp_LDADD = $(link_test_libs)

tests_link_test_udp_ports_SOURCES = tests/link/test_udp_ports.c $(link_test_support)
tests_link_test_udp_ports_CFLAGS = $(link_test_cflags)
tests_link_test_udp_ports_LDADD = $(link_test_libs)

tests_link_test_verbs_SOURCES = tests/link/test_verbs.c $(link_test_support)
tests_link_test_verbs_CFLAGS = $(link_test_cflags)
tests_link_test_verbs_LDADD = $(link_test_libs)

tests_link_test_verbs_choice_SOURCES = tests/link/test_verbs_choice.c $(link_test_support)
tests_link_test_verbs_choice_CFLAGS = $(link_test_cflags)
tests_link_test_verbs_choice_LDADD = $(link_test_libs)

tests_link_test_verbs_model_SOURCES = tests/link/test_verbs_model.c $(link_test_support) $(verbs_model)
tests_link_test_verbs_model_CFLAGS = $(link_test_cflags)
tests_link_test_verbs_model_LDADD = tests/link/libmodel.la $(link_test_libs)

# For LD_PRELOAD. Without an -rpath, libtool would make no shared object.
tests_link_verbs_faults_la_SOURCES = tests/link/verbs_faults.c
tests_link_verbs_faults_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
tests_link_verbs_faults_la_LIBADD = -ldl
