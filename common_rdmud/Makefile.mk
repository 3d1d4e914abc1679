# Never unloaded: Open MPI's variables point into it, and both components share its one engine.
lib_LTLIBRARIES = librdmud.la
librdmud_la_SOURCES = \
    common_rdmud/accelerator.c common_rdmud/accelerator.h \
    common_rdmud/attendance.c common_rdmud/attendance.h \
    common_rdmud/compat.c common_rdmud/compat.h \
    common_rdmud/component.c common_rdmud/component.h \
    common_rdmud/component_params.h \
    common_rdmud/context.h \
    common_rdmud/context_lifecycle.c common_rdmud/context_lifecycle.h \
    common_rdmud/departures.c common_rdmud/departures.h \
    common_rdmud/directory.c common_rdmud/directory.h \
    common_rdmud/explain.c common_rdmud/explain.h \
    common_rdmud/helper.c common_rdmud/helper.h \
    common_rdmud/lifecycle.c common_rdmud/lifecycle.h \
    common_rdmud/lock.c common_rdmud/lock.h \
    common_rdmud/memory.c common_rdmud/memory.h \
    common_rdmud/messages.c common_rdmud/messages.h \
    common_rdmud/operation.h \
    common_rdmud/param.c common_rdmud/param.h \
    common_rdmud/params.c common_rdmud/params.h \
    common_rdmud/pins.c common_rdmud/pins.h \
    common_rdmud/ports.c common_rdmud/ports.h \
    common_rdmud/progress.c common_rdmud/progress.h \
    common_rdmud/report.c common_rdmud/report.h \
    common_rdmud/report_peers.c common_rdmud/report_peers.h \
    common_rdmud/selection.c common_rdmud/selection.h \
    common_rdmud/statistics.c common_rdmud/statistics.h \
    common_rdmud/stopwatch.h \
    common_rdmud/tally.h \
    common_rdmud/transport.c common_rdmud/transport.h \
    common_rdmud/typos.c common_rdmud/typos.h \
    common_rdmud/usage.c common_rdmud/usage.h
librdmud_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
librdmud_la_LIBADD = libcore.la liblink.la $(OMPI_LIBS) -ldl
librdmud_la_LDFLAGS = -release $(RDMUD_VERSION) -Wl,-z,nodelete -Wl,-Bsymbolic-functions

# The help file lies beside the components, which look for it wherever they were loaded from.
dist_component_DATA = help-rdmud.txt
