# Never unloaded: Open MPI's variables point into it, and both components share its one engine.
lib_LTLIBRARIES = librdmud.la
librdmud_la_SOURCES = \
    common_rdmud/diagnostics/explain.c common_rdmud/diagnostics/explain.h \
    common_rdmud/diagnostics/messages.c common_rdmud/diagnostics/messages.h \
    common_rdmud/diagnostics/report.c common_rdmud/diagnostics/report.h \
    common_rdmud/diagnostics/report_peers.c common_rdmud/diagnostics/report_peers.h \
    common_rdmud/diagnostics/statistics.c common_rdmud/diagnostics/statistics.h \
    common_rdmud/diagnostics/stopwatch.h \
    common_rdmud/diagnostics/summary.c common_rdmud/diagnostics/summary.h \
    common_rdmud/diagnostics/tally.h \
    common_rdmud/diagnostics/usage.c common_rdmud/diagnostics/usage.h \
    common_rdmud/ompi/accelerator.c common_rdmud/ompi/accelerator.h \
    common_rdmud/ompi/compat.c common_rdmud/ompi/compat.h \
    common_rdmud/ompi/component.c common_rdmud/ompi/component.h \
    common_rdmud/ompi/component_params.h \
    common_rdmud/ompi/directory.c common_rdmud/ompi/directory.h \
    common_rdmud/ompi/final_reduce.c common_rdmud/ompi/final_reduce.h \
    common_rdmud/ompi/helper_binding.c common_rdmud/ompi/helper_binding.h \
    common_rdmud/ompi/param.c common_rdmud/ompi/param.h \
    common_rdmud/ompi/params.c common_rdmud/ompi/params.h \
    common_rdmud/ompi/selection.c common_rdmud/ompi/selection.h \
    common_rdmud/ompi/typos.c common_rdmud/ompi/typos.h \
    common_rdmud/runtime/assist.c common_rdmud/runtime/assist.h \
    common_rdmud/runtime/bounce.c common_rdmud/runtime/bounce.h \
    common_rdmud/runtime/context.h \
    common_rdmud/runtime/context_lifecycle.c common_rdmud/runtime/context_lifecycle.h \
    common_rdmud/runtime/departures.c common_rdmud/runtime/departures.h \
    common_rdmud/runtime/device_pins.c common_rdmud/runtime/device_pins.h \
    common_rdmud/runtime/failures.c common_rdmud/runtime/failures.h \
    common_rdmud/runtime/helper.c common_rdmud/runtime/helper.h \
    common_rdmud/runtime/lifecycle.c common_rdmud/runtime/lifecycle.h \
    common_rdmud/runtime/lock.c common_rdmud/runtime/lock.h \
    common_rdmud/runtime/memory.c common_rdmud/runtime/memory.h \
    common_rdmud/runtime/operation.h \
    common_rdmud/runtime/pins.c common_rdmud/runtime/pins.h \
    common_rdmud/runtime/pollers.c common_rdmud/runtime/pollers.h \
    common_rdmud/runtime/ports.c common_rdmud/runtime/ports.h \
    common_rdmud/runtime/progress.c common_rdmud/runtime/progress.h \
    common_rdmud/runtime/scheduling.c common_rdmud/runtime/scheduling.h \
    common_rdmud/runtime/staging.c common_rdmud/runtime/staging.h \
    common_rdmud/runtime/transport.c common_rdmud/runtime/transport.h
librdmud_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
librdmud_la_LIBADD = libcore.la liblink.la $(OMPI_LIBS) -ldl
librdmud_la_LDFLAGS = -release $(RDMUD_VERSION) -Wl,-z,nodelete -Wl,-Bsymbolic-functions

# The help file lies beside the components, which look for it wherever they were loaded from.
dist_component_DATA = help-rdmud.txt
