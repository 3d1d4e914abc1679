# A pretend GPU, and the MPI cases that use its memory.
if HAVE_OMPI_5
check_LTLIBRARIES += tests/device/mca_accelerator_pretend.la
tests_mpi_cases_SOURCES += tests/device/accesses.c tests/device/buffer.c tests/device/buffer.h \
    tests/device/direct.c tests/device/exhaustion.c tests/device/exhaustion.h \
    tests/device/killed.c tests/device/messages.c tests/device/pipeline.c \
    tests/device/resources.c
endif

tests_device_mca_accelerator_pretend_la_SOURCES = tests/device/pretend.c tests/device/pretend.h
tests_device_mca_accelerator_pretend_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tests_device_mca_accelerator_pretend_la_LIBADD = $(OMPI_LIBS)
tests_device_mca_accelerator_pretend_la_LDFLAGS = -module -avoid-version -rpath /nowhere
