core_sources = \
    core/control.c core/control.h \
    core/counters.h \
    core/departure.c core/departure.h \
    core/engine.h \
    core/flow.c core/flow.h \
    core/peer.c core/peer.h \
    core/rail.c core/rail.h \
    core/rma.h \
    core/round.c core/round.h \
    core/service.c core/service.h \
    core/setup.c \
    core/shutdown.c \
    core/state.h \
    core/types.h \
    core/view.c \
    core/wire.h \
    core/path/contact.c core/path/contact.h \
    core/path/failover.c core/path/failover.h \
    core/path/path.c core/path/path.h \
    core/path/shard.c core/path/shard.h \
    core/path/subflow.c core/path/subflow.h \
    core/rc/connection.h \
    core/rc/heat.c core/rc/heat.h \
    core/rc/lifecycle.c core/rc/lifecycle.h \
    core/rc/promotion.c core/rc/promotion.h \
    core/rc/watch.c core/rc/watch.h \
    core/receive/ack.c core/receive/ack.h \
    core/receive/assembly.h \
    core/receive/control_head.c core/receive/control_head.h \
    core/receive/inbox.c core/receive/inbox.h \
    core/receive/incast.c core/receive/incast.h \
    core/receive/packet.h \
    core/receive/placement.c core/receive/placement.h \
    core/receive/reassembly.c core/receive/reassembly.h \
    core/receive/receive.c core/receive/receive.h \
    core/receive/reorder.c core/receive/reorder.h \
    core/rma/announce.c \
    core/rma/origin.c core/rma/origin.h \
    core/rma/region.c core/rma/region.h \
    core/rma/reply.c core/rma/reply.h \
    core/rma/segment.c core/rma/segment.h \
    core/rma/target.c core/rma/target.h \
    core/send/burst.h \
    core/send/congestion.c core/send/congestion.h \
    core/send/fast_send.c core/send/fast_send.h \
    core/send/packing.c core/send/packing.h \
    core/send/pacing.h \
    core/send/recovery.c core/send/recovery.h \
    core/send/rts.h \
    core/send/send.c core/send/send.h \
    core/send/send_queue.c core/send/send_queue.h \
    core/send/span.c core/send/span.h \
    core/send/stage.c core/send/stage.h \
    core/send/transmit.c core/send/transmit.h \
    core/util/pool.c core/util/pool.h \
    core/util/queue.h \
    core/util/slabs.c core/util/slabs.h \
    core/util/timers.c core/util/timers.h

noinst_LTLIBRARIES += libcore.la
libcore_la_SOURCES = $(core_sources)
