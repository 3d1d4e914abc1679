noinst_LTLIBRARIES += liblink.la

liblink_la_SOURCES = \
    link/address.c link/address.h \
    link/datagram.h \
    link/drivers.c \
    link/job.c link/job.h \
    link/link.h \
    link/locality.c link/locality.h \
    link/pairing.c link/pairing.h \
    link/port.h \
    link/port_list.c link/port_list.h \
    link/port_table.c link/port_table.h \
    link/rc.h \
    link/shm.c link/shm.h \
    link/shm_copy.c \
    link/shm_ring.h \
    link/sigpipe.h \
    link/text.c link/text.h \
    link/trouble.c link/trouble.h \
    link/udp.c link/udp.h \
    link/udp_ports.c \
    link/udp_socket.c \
    link/verbs_choice.c link/verbs_choice.h
liblink_la_LIBADD = $(VERBS_LIBS) $(HWLOC_LIBS)

if HAVE_VERBS
liblink_la_SOURCES += \
    link/iwarp.c link/iwarp.h \
    link/memlock.c link/memlock.h \
    link/verbs_adapter.c link/verbs_adapter.h \
    link/verbs_device.c link/verbs_device.h \
    link/verbs_follow.c link/verbs_follow.h \
    link/verbs_handles.c link/verbs_handles.h \
    link/verbs_ports.c link/verbs_ports.h \
    link/verbs_queue.c link/verbs_queue.h \
    link/verbs_rc.h \
    link/verbs_rc_end.c link/verbs_rc_end.h \
    link/verbs_rc_events.c link/verbs_rc_events.h \
    link/verbs_rc_join.c link/verbs_rc_join.h \
    link/verbs_rc_plan.c link/verbs_rc_plan.h \
    link/verbs_rc_pool.c link/verbs_rc_pool.h \
    link/verbs_rc_port.c link/verbs_rc_port.h \
    link/verbs_rc_receive.c link/verbs_rc_receive.h \
    link/verbs_rc_resources.c link/verbs_rc_resources.h \
    link/verbs_rc_send.c link/verbs_rc_send.h \
    link/verbs_rc_tasks.c link/verbs_rc_tasks.h \
    link/verbs_ud.h \
    link/verbs_ud_datapath.c link/verbs_ud_datapath.h \
    link/verbs_ud_queues.c link/verbs_ud_queues.h \
    link/verbs_ud_setup.c link/verbs_ud_setup.h
endif

if HAVE_RDMACM
liblink_la_SOURCES += link/iwarp_join.c link/iwarp_join.h
endif
