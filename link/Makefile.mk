noinst_LTLIBRARIES += liblink.la

liblink_la_SOURCES = \
    link/address.c link/address.h \
    link/datagram.h \
    link/drivers.c \
    link/job.c link/job.h \
    link/link.h \
    link/port.h \
    link/rc.h \
    link/rdma.h \
    link/sigpipe.h \
    link/text.c link/text.h \
    link/trouble.c link/trouble.h \
    link/discovery/locality.c link/discovery/locality.h \
    link/discovery/pairing.c link/discovery/pairing.h \
    link/discovery/port_list.c link/discovery/port_list.h \
    link/discovery/port_table.c link/discovery/port_table.h \
    link/discovery/spare_cpus.c link/discovery/spare_cpus.h \
    link/shm/copy.c \
    link/shm/ring.h \
    link/shm/shm.c link/shm/shm.h \
    link/udp/ports.c \
    link/udp/socket.c \
    link/udp/udp.c link/udp/udp.h \
    link/verbs/choice.c link/verbs/choice.h
liblink_la_LIBADD = $(VERBS_LIBS) $(HWLOC_LIBS)

if HAVE_VERBS
liblink_la_SOURCES += \
    link/verbs/adapter.c link/verbs/adapter.h \
    link/verbs/defaults.c link/verbs/defaults.h \
    link/verbs/device.c link/verbs/device.h \
    link/verbs/efa.c link/verbs/efa.h \
    link/verbs/follow.c link/verbs/follow.h \
    link/verbs/iwarp.c link/verbs/iwarp.h \
    link/verbs/memlock.c link/verbs/memlock.h \
    link/verbs/pin.c link/verbs/pin.h \
    link/verbs/ports.c link/verbs/ports.h \
    link/verbs/queue.c link/verbs/queue.h \
    link/verbs/rc/cm_direct.c link/verbs/rc/cm_direct.h \
    link/verbs/rc/endpoint.c link/verbs/rc/endpoint.h \
    link/verbs/rc/events.c link/verbs/rc/events.h \
    link/verbs/rc/plan.c link/verbs/rc/plan.h \
    link/verbs/rc/pool.c link/verbs/rc/pool.h \
    link/verbs/rc/port.c link/verbs/rc/port.h \
    link/verbs/rc/receive.c link/verbs/rc/receive.h \
    link/verbs/rc/resources.c link/verbs/rc/resources.h \
    link/verbs/rc/send.c link/verbs/rc/send.h \
    link/verbs/rc/state.h \
    link/verbs/rc/tasks.c link/verbs/rc/tasks.h \
    link/verbs/ud/ah_cache.c link/verbs/ud/ah_cache.h \
    link/verbs/ud/datapath.c link/verbs/ud/datapath.h \
    link/verbs/ud/queues.c link/verbs/ud/queues.h \
    link/verbs/ud/setup.c link/verbs/ud/setup.h \
    link/verbs/ud/srd.c link/verbs/ud/srd.h \
    link/verbs/ud/state.h
endif

if HAVE_RDMACM
liblink_la_SOURCES += link/verbs/rc/cm_iwarp.c link/verbs/rc/cm_iwarp.h
endif
