core_sources = \
    core/ack.c core/ack.h \
    core/admission.c core/admission.h \
    core/congestion.h \
    core/connection.c core/connection.h \
    core/control.c core/control.h \
    core/counters.h \
    core/departure.c core/departure.h \
    core/early.c core/early.h \
    core/engine.c core/engine.h \
    core/flow.c core/flow.h \
    core/inbox.c core/inbox.h \
    core/lone.c core/lone.h core/lone_receive.h \
    core/origin.c core/origin.h \
    core/path.c core/path.h \
    core/peer.c core/peer.h \
    core/pool.c core/pool.h \
    core/promotion.c core/promotion.h \
    core/queue.h \
    core/receive.c core/receive.h \
    core/recovery.c core/recovery.h \
    core/region.c core/region.h \
    core/rma.h \
    core/round.h \
    core/send.c core/send.h \
    core/shard.c core/shard.h \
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
