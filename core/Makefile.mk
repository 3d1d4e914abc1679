core_sources = \
    core/ack.c core/ack.h \
    core/admission.c core/admission.h \
    core/congestion.h \
    core/connection.h \
    core/contact.c core/contact.h \
    core/control.c core/control.h \
    core/control_head.c core/control_head.h \
    core/counters.h \
    core/departure.c core/departure.h \
    core/early.c core/early.h \
    core/engine.h \
    core/failover.c core/failover.h \
    core/flow.c core/flow.h \
    core/heat.c core/heat.h \
    core/inbox.c core/inbox.h \
    core/lifecycle.c core/lifecycle.h \
    core/lone.c core/lone.h \
    core/lone_receive.h \
    core/origin.c core/origin.h \
    core/packet.h \
    core/path.c core/path.h \
    core/peer.c core/peer.h \
    core/pool.c core/pool.h \
    core/progress.c core/progress.h \
    core/promotion.c core/promotion.h \
    core/queue.h \
    core/rail.c core/rail.h \
    core/reassembly.c core/reassembly.h \
    core/receive.c core/receive.h \
    core/recovery.c core/recovery.h \
    core/region.c core/region.h \
    core/reply.c core/reply.h \
    core/rma.h \
    core/segment.c core/segment.h \
    core/send.c core/send.h \
    core/send_queue.c core/send_queue.h \
    core/service.c core/service.h \
    core/setup.c \
    core/shard.c core/shard.h \
    core/shutdown.c \
    core/span.c core/span.h \
    core/stage.c core/stage.h \
    core/state.h \
    core/strand.c core/strand.h \
    core/target.c core/target.h \
    core/timers.c core/timers.h \
    core/transmit.c core/transmit.h \
    core/view.c core/view.h \
    core/wire.h

noinst_LTLIBRARIES += libcore.la
libcore_la_SOURCES = $(core_sources)
