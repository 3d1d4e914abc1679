check_LTLIBRARIES += tests/sim/libsim.la
tests_sim_libsim_la_CFLAGS = $(unit_cflags)
tests_sim_libsim_la_LIBADD = -lm
tests_sim_libsim_la_SOURCES = \
    tests/sim/access.c tests/sim/access.h \
    tests/sim/adapter.c tests/sim/adapter.h \
    tests/sim/check.c tests/sim/check.h \
    tests/sim/clock.c tests/sim/clock.h \
    tests/sim/cubic.c tests/sim/cubic.h \
    tests/sim/heap.c tests/sim/heap.h \
    tests/sim/link.c tests/sim/link.h \
    tests/sim/network.c tests/sim/network.h \
    tests/sim/payload.h \
    tests/sim/pins.c tests/sim/pins.h \
    tests/sim/random.h \
    tests/sim/rc.c tests/sim/rc.h tests/sim/rc_parts.h tests/sim/rc_traffic.c \
    tests/sim/traffic.c tests/sim/traffic.h tests/sim/traffic_end.c tests/sim/user.h \
    tests/sim/trap.c tests/sim/trap.h \
    tests/sim/world.c tests/sim/world.h

# The wrappers of tests/sim/heap.c watch the core's allocations, and make them fail.
unit_ldflags = -Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=realloc,--wrap=free
unit_cflags = $(AM_CFLAGS) $(CMOCKA_CFLAGS)
unit_libs = tests/sim/libsim.la libcore.la $(CMOCKA_LIBS)

unit_tests = \
    tests/unit/test_campaign \
    tests/unit/test_closing \
    tests/unit/test_control \
    tests/unit/test_departure \
    tests/unit/test_guard \
    tests/unit/test_long_life \
    tests/unit/test_match \
    tests/unit/test_memory \
    tests/unit/test_simulator \
    tests/unit/path/test_paths \
    tests/unit/rc/test_adapter \
    tests/unit/rc/test_connections \
    tests/unit/rc/test_trust \
    tests/unit/rc/test_states \
    tests/unit/receive/test_bad_packets \
    tests/unit/receive/test_delivery \
    tests/unit/receive/test_grants \
    tests/unit/receive/test_incast \
    tests/unit/receive/test_placement \
    tests/unit/rma/test_bulk \
    tests/unit/rma/test_rma \
    tests/unit/runtime/test_failures \
    tests/unit/runtime/test_helper \
    tests/unit/runtime/test_lock \
    tests/unit/send/test_congestion \
    tests/unit/send/test_packing \
    tests/unit/send/test_recovery \
    tests/unit/send/test_silence \
    tests/unit/util/test_structures

check_PROGRAMS += $(unit_tests)
TESTS += $(unit_tests)
EXTRA_DIST += tests/unit/scenario.h tests/unit/planted_bugs

tests_unit_receive_test_grants_CFLAGS = $(unit_cflags)
tests_unit_receive_test_grants_LDFLAGS = $(unit_ldflags)
tests_unit_receive_test_grants_LDADD = $(unit_libs)

tests_unit_receive_test_bad_packets_CFLAGS = $(unit_cflags)
tests_unit_receive_test_bad_packets_LDFLAGS = $(unit_ldflags)
tests_unit_receive_test_bad_packets_LDADD = $(unit_libs)

misfortune_sources = tests/unit/misfortune.c tests/unit/misfortune.h
tests_unit_test_campaign_SOURCES = tests/unit/test_campaign.c $(misfortune_sources)
tests_unit_test_campaign_CFLAGS = $(unit_cflags)
tests_unit_test_campaign_LDFLAGS = $(unit_ldflags)
tests_unit_test_campaign_LDADD = $(unit_libs)

tests_unit_test_closing_CFLAGS = $(unit_cflags)
tests_unit_test_closing_LDFLAGS = $(unit_ldflags)
tests_unit_test_closing_LDADD = $(unit_libs)

tests_unit_rc_test_adapter_CFLAGS = $(unit_cflags)
tests_unit_rc_test_adapter_LDFLAGS = $(unit_ldflags)
tests_unit_rc_test_adapter_LDADD = $(unit_libs)

tests_unit_rc_test_connections_CFLAGS = $(unit_cflags)
tests_unit_rc_test_connections_LDFLAGS = $(unit_ldflags)
tests_unit_rc_test_connections_LDADD = $(unit_libs)
tests_unit_rc_test_trust_CFLAGS = $(unit_cflags)
tests_unit_rc_test_trust_LDFLAGS = $(unit_ldflags)
tests_unit_rc_test_trust_LDADD = $(unit_libs)

tests_unit_test_control_CFLAGS = $(unit_cflags)
tests_unit_test_control_LDFLAGS = $(unit_ldflags)
tests_unit_test_control_LDADD = $(unit_libs)

tests_unit_test_departure_CFLAGS = $(unit_cflags)
tests_unit_test_departure_LDFLAGS = $(unit_ldflags)
tests_unit_test_departure_LDADD = $(unit_libs)

tests_unit_receive_test_delivery_CFLAGS = $(unit_cflags)
tests_unit_receive_test_delivery_LDFLAGS = $(unit_ldflags)
tests_unit_receive_test_delivery_LDADD = $(unit_libs)

tests_unit_test_guard_SOURCES = tests/unit/test_guard.c workarounds/mtl/request_guard.c
tests_unit_test_guard_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tests_unit_test_guard_CFLAGS = $(unit_cflags)
tests_unit_test_guard_LDADD = $(CMOCKA_LIBS)

tests_unit_runtime_test_failures_SOURCES = tests/unit/runtime/test_failures.c \
    common_rdmud/runtime/failures.c common_rdmud/runtime/lock.c
tests_unit_runtime_test_failures_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tests_unit_runtime_test_failures_CFLAGS = $(unit_cflags)
tests_unit_runtime_test_failures_LDFLAGS = -Wl,--wrap=clock_gettime
tests_unit_runtime_test_failures_LDADD = $(CMOCKA_LIBS)

tests_unit_runtime_test_helper_SOURCES = tests/unit/runtime/test_helper.c \
    common_rdmud/runtime/helper.c common_rdmud/runtime/lock.c
tests_unit_runtime_test_helper_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tests_unit_runtime_test_helper_CFLAGS = $(unit_cflags)
tests_unit_runtime_test_helper_LDFLAGS = \
    -Wl,--wrap=clock_gettime,--wrap=timerfd_settime,--wrap=poll,--wrap=__poll_chk
tests_unit_runtime_test_helper_LDADD = $(CMOCKA_LIBS)

tests_unit_runtime_test_lock_SOURCES = tests/unit/runtime/test_lock.c common_rdmud/runtime/lock.c
tests_unit_runtime_test_lock_CFLAGS = $(unit_cflags)
tests_unit_runtime_test_lock_LDFLAGS = -Wl,--wrap=syscall
tests_unit_runtime_test_lock_LDADD = $(CMOCKA_LIBS)

tests_unit_receive_test_incast_CFLAGS = $(unit_cflags)
tests_unit_receive_test_incast_LDFLAGS = $(unit_ldflags)
tests_unit_receive_test_incast_LDADD = $(unit_libs)

tests_unit_receive_test_placement_CFLAGS = $(unit_cflags)
tests_unit_receive_test_placement_LDFLAGS = $(unit_ldflags)
tests_unit_receive_test_placement_LDADD = $(unit_libs)

tests_unit_test_long_life_SOURCES = tests/unit/test_long_life.c $(misfortune_sources)
tests_unit_test_long_life_CFLAGS = $(unit_cflags)
tests_unit_test_long_life_LDFLAGS = $(unit_ldflags)
tests_unit_test_long_life_LDADD = $(unit_libs)

tests_unit_test_match_CFLAGS = $(unit_cflags)
tests_unit_test_match_LDFLAGS = $(unit_ldflags)
tests_unit_test_match_LDADD = libmatch.la $(unit_libs)

tests_unit_test_memory_CFLAGS = $(unit_cflags)
tests_unit_test_memory_LDFLAGS = $(unit_ldflags)
tests_unit_test_memory_LDADD = $(unit_libs)

tests_unit_test_simulator_CFLAGS = $(unit_cflags)
tests_unit_test_simulator_LDFLAGS = $(unit_ldflags)
tests_unit_test_simulator_LDADD = $(unit_libs)

tests_unit_send_test_congestion_CFLAGS = $(unit_cflags)
tests_unit_send_test_congestion_LDFLAGS = $(unit_ldflags)
tests_unit_send_test_congestion_LDADD = $(unit_libs)

tests_unit_send_test_packing_CFLAGS = $(unit_cflags)
tests_unit_send_test_packing_LDFLAGS = $(unit_ldflags)
tests_unit_send_test_packing_LDADD = $(unit_libs)

tests_unit_path_test_paths_CFLAGS = $(unit_cflags)
tests_unit_path_test_paths_LDFLAGS = $(unit_ldflags)
tests_unit_path_test_paths_LDADD = $(unit_libs)

tests_unit_send_test_recovery_CFLAGS = $(unit_cflags)
tests_unit_send_test_recovery_LDFLAGS = $(unit_ldflags)
tests_unit_send_test_recovery_LDADD = $(unit_libs)

tests_unit_rma_test_bulk_CFLAGS = $(unit_cflags)
tests_unit_rma_test_bulk_LDFLAGS = $(unit_ldflags)
tests_unit_rma_test_bulk_LDADD = $(unit_libs)

tests_unit_rma_test_rma_CFLAGS = $(unit_cflags)
tests_unit_rma_test_rma_LDFLAGS = $(unit_ldflags)
tests_unit_rma_test_rma_LDADD = $(unit_libs)

tests_unit_send_test_silence_CFLAGS = $(unit_cflags)
tests_unit_send_test_silence_LDFLAGS = $(unit_ldflags)
tests_unit_send_test_silence_LDADD = $(unit_libs)

tests_unit_rc_test_states_CFLAGS = $(unit_cflags)
tests_unit_rc_test_states_LDFLAGS = $(unit_ldflags)
tests_unit_rc_test_states_LDADD = $(unit_libs)

tests_unit_util_test_structures_CFLAGS = $(unit_cflags)
tests_unit_util_test_structures_LDFLAGS = $(unit_ldflags)
tests_unit_util_test_structures_LDADD = $(unit_libs)

check_PROGRAMS += tests/link/discovery/test_pairing
TESTS += tests/link/discovery/test_pairing
tests_link_discovery_test_pairing_CFLAGS = $(unit_cflags) -DTOPOLOGY='"$(abs_top_srcdir)/tests/link/two-sockets.xml"'
tests_link_discovery_test_pairing_LDADD = liblink.la $(CMOCKA_LIBS)
