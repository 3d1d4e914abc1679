# What gets installed, both from here and from within Open MPI's tree.
AM_CFLAGS = $(RDMUD_CFLAGS)
# libtool gives no run path for a folder of ld.so.conf, such as /usr/local/lib, although the loader
# finds nothing there until someone has run ldconfig.
component_ldflags = -module -avoid-version -Wl,-rpath,$(libdir)

component_LTLIBRARIES =
noinst_LTLIBRARIES =

include core/Makefile.mk
include link/Makefile.mk
include common_rdmud/Makefile.mk
include btl_rdmud/Makefile.mk
include mtl_rdmud/Makefile.mk
include workarounds/Makefile.mk
include tools/Makefile.mk
