link_test_support = tests/link/support.c tests/link/support.h
rc_test_support = $(link_test_support) tests/link/verbs/rc/support.c tests/link/verbs/rc/support.h
verbs_model = tests/link/model/support.c
link_test_cflags = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
link_test_libs = liblink.la $(CMOCKA_LIBS)

link_tests = \
    tests/link/test_address \
    tests/link/discovery/test_port_list \
    tests/link/discovery/test_spare_cpus \
    tests/link/shm/test_shm \
    tests/link/shm/test_shm_copy \
    tests/link/udp/test_udp \
    tests/link/udp/test_udp_ports \
    tests/link/verbs/test_verbs_choice

# test_verbs and test_rc need a device, so they are only built; tests/rig/guest provides one.
if HAVE_VERBS
link_tests += tests/link/verbs/test_jobs_model tests/link/verbs/test_memlock
link_tests += tests/link/verbs/test_defaults_model tests/link/verbs/test_events_model
link_tests += tests/link/verbs/rc/test_rc_model tests/link/verbs/ud/test_verbs_model
link_tests += tests/link/verbs/test_extended_model tests/link/verbs/ud/test_gather_model
link_tests += tests/link/verbs/ud/test_srd_model
check_PROGRAMS += tests/link/verbs/ud/test_verbs tests/link/verbs/rc/test_rc
check_LTLIBRARIES += tests/link/libmodel.la tests/link/verbs_faults.la
endif

check_PROGRAMS += $(link_tests)
TESTS += $(link_tests)

tests_link_libmodel_la_SOURCES = \
    tests/link/model/events.c tests/link/model/extended.c \
    tests/link/model/fabric.c tests/link/model/memory.c \
    tests/link/model/qps.c tests/link/model/parts.h tests/link/model/queues.c \
    tests/link/model/rc.c tests/link/model/rules.h tests/link/model/srd.c \
    tests/link/model/ud.c \
    tests/link/model/verbs.c tests/link/model/verbs.h

tests_link_discovery_test_spare_cpus_CFLAGS = $(link_test_cflags)
tests_link_discovery_test_spare_cpus_LDADD = $(link_test_libs)

tests_link_test_address_SOURCES = tests/link/test_address.c $(link_test_support)
tests_link_test_address_CFLAGS = $(link_test_cflags)
tests_link_test_address_LDADD = $(link_test_libs)

tests_link_verbs_test_defaults_model_SOURCES = tests/link/verbs/test_defaults_model.c \
    $(link_test_support) $(verbs_model)
tests_link_verbs_test_defaults_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_defaults_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_verbs_test_events_model_SOURCES = tests/link/verbs/test_events_model.c \
    $(rc_test_support) $(verbs_model)
tests_link_verbs_test_events_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_events_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_verbs_test_extended_model_SOURCES = tests/link/verbs/test_extended_model.c \
    $(link_test_support) $(verbs_model)
tests_link_verbs_test_extended_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_extended_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_verbs_test_jobs_model_SOURCES = tests/link/verbs/test_jobs_model.c \
    $(rc_test_support) $(verbs_model)
tests_link_verbs_test_jobs_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_jobs_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_verbs_test_memlock_SOURCES = tests/link/verbs/test_memlock.c $(link_test_support)
tests_link_verbs_test_memlock_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_memlock_LDADD = $(link_test_libs)

tests_link_discovery_test_port_list_SOURCES = tests/link/discovery/test_port_list.c $(link_test_support)
tests_link_discovery_test_port_list_CFLAGS = $(link_test_cflags)
tests_link_discovery_test_port_list_LDADD = $(link_test_libs)

tests_link_shm_test_shm_SOURCES = tests/link/shm/test_shm.c tests/link/shm/support.h
tests_link_shm_test_shm_CFLAGS = $(link_test_cflags)
tests_link_shm_test_shm_LDADD = $(link_test_libs)

tests_link_shm_test_shm_copy_SOURCES = tests/link/shm/test_shm_copy.c tests/link/shm/support.h
tests_link_shm_test_shm_copy_CFLAGS = $(link_test_cflags)
tests_link_shm_test_shm_copy_LDADD = $(link_test_libs)

tests_link_verbs_rc_test_rc_SOURCES = tests/link/verbs/rc/test_rc.c $(rc_test_support)
tests_link_verbs_rc_test_rc_CFLAGS = $(link_test_cflags)
tests_link_verbs_rc_test_rc_LDADD = $(link_test_libs)

tests_link_verbs_rc_test_rc_model_SOURCES = tests/link/verbs/rc/test_rc_model.c \
    $(rc_test_support) $(verbs_model)
tests_link_verbs_rc_test_rc_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_rc_test_rc_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_udp_test_udp_SOURCES = tests/link/udp/test_udp.c $(link_test_support)
tests_link_udp_test_udp_CFLAGS = $(link_test_cflags)
tests_link_udp_test_udp_LDFLAGS = -Wl,--wrap=syscall
tests_link_udp_test_udp_LDADD = $(link_test_libs)

tests_link_udp_test_udp_ports_SOURCES = tests/link/udp/test_udp_ports.c $(link_test_support)
tests_link_udp_test_udp_ports_CFLAGS = $(link_test_cflags)
tests_link_udp_test_udp_ports_LDADD = $(link_test_libs)

tests_link_verbs_ud_test_verbs_SOURCES = tests/link/verbs/ud/test_verbs.c $(link_test_support)
tests_link_verbs_ud_test_verbs_CFLAGS = $(link_test_cflags)
tests_link_verbs_ud_test_verbs_LDADD = $(link_test_libs)

tests_link_verbs_test_verbs_choice_SOURCES = tests/link/verbs/test_verbs_choice.c $(link_test_support)
tests_link_verbs_test_verbs_choice_CFLAGS = $(link_test_cflags)
tests_link_verbs_test_verbs_choice_LDADD = $(link_test_libs)

tests_link_verbs_ud_test_verbs_model_SOURCES = tests/link/verbs/ud/test_verbs_model.c \
    $(link_test_support) $(verbs_model)
tests_link_verbs_ud_test_verbs_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_ud_test_verbs_model_LDADD = tests/link/libmodel.la $(link_test_libs)

# The link looks up the model's efadv functions at run time.
tests_link_verbs_ud_test_srd_model_SOURCES = tests/link/verbs/ud/test_srd_model.c \
    $(link_test_support) $(verbs_model)
tests_link_verbs_ud_test_srd_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_ud_test_srd_model_LDFLAGS = -export-dynamic
tests_link_verbs_ud_test_srd_model_LDADD = tests/link/libmodel.la $(link_test_libs)

tests_link_verbs_ud_test_gather_model_SOURCES = tests/link/verbs/ud/test_gather_model.c \
    $(link_test_support) $(verbs_model)
tests_link_verbs_ud_test_gather_model_CFLAGS = $(link_test_cflags)
tests_link_verbs_ud_test_gather_model_LDADD = tests/link/libmodel.la $(link_test_libs)

# For LD_PRELOAD. Without an -rpath, libtool would make no shared object.
tests_link_verbs_faults_la_SOURCES = tests/link/verbs_faults.c
tests_link_verbs_faults_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
tests_link_verbs_faults_la_LIBADD = -ldl
