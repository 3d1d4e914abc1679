noinst_LTLIBRARIES += liblink.la

liblink_la_SOURCES = \
    link/address.c link/address.h \
    link/datagram.h \
    link/job.c link/job.h \
    link/link.h \
    link/locality.c link/locality.h \
    link/pairing.c link/pairing.h \
    link/port.c link/port.h \
    link/port_list.c link/port_list.h \
    link/port_table.c link/port_table.h \
    link/rc.h \
    link/shm.c link/shm.h link/shm_copy.c link/shm_ring.h \
    link/sigpipe.h \
    link/text.c link/text.h \
    link/trouble.c link/trouble.h \
    link/udp.c link/udp.h link/udp_ports.c link/udp_socket.c \
    link/verbs.h \
    link/verbs_choice.c link/verbs_choice.h
liblink_la_LIBADD = $(VERBS_LIBS) $(HWLOC_LIBS)

if HAVE_VERBS
liblink_la_SOURCES += \
    link/iwarp.c \
    link/memlock.c link/memlock.h \
    link/verbs_adapter.c link/verbs_adapter.h \
    link/verbs_device.c link/verbs_device.h link/verbs_follow.c \
    link/verbs_handles.c link/verbs_handles.h \
    link/verbs_ports.c \
    link/verbs_queue.c link/verbs_queue.h \
    link/verbs_rc.h link/verbs_rc_end.c link/verbs_rc_join.c link/verbs_rc_plan.c \
    link/verbs_rc_pool.c link/verbs_rc_port.c link/verbs_rc_receive.c link/verbs_rc_send.c \
    link/verbs_rc_tasks.c \
    link/verbs_ud.c link/verbs_ud.h link/verbs_ud_queues.c link/verbs_ud_setup.c
endif

if HAVE_RDMACM
liblink_la_SOURCES += link/iwarp_join.c
endif
