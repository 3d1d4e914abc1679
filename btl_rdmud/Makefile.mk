component_LTLIBRARIES += mca_btl_rdmud.la
mca_btl_rdmud_la_SOURCES = \
    btl_rdmud/btl_rdmud.h \
    btl_rdmud/btl_rdmud_component.c \
    btl_rdmud/btl_rdmud_failure.c btl_rdmud/btl_rdmud_failure.h \
    btl_rdmud/btl_rdmud_frag.c btl_rdmud/btl_rdmud_frag.h \
    btl_rdmud/btl_rdmud_module.c \
    btl_rdmud/btl_rdmud_receive.c \
    btl_rdmud/btl_rdmud_rma.c btl_rdmud/btl_rdmud_rma.h \
    btl_rdmud/btl_rdmud_send.c \
    btl_rdmud/btl_rdmud_device.c btl_rdmud/btl_rdmud_device.h
mca_btl_rdmud_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
mca_btl_rdmud_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
mca_btl_rdmud_la_LIBADD = librdmud.la $(OMPI_LIBS)
mca_btl_rdmud_la_LDFLAGS = $(component_ldflags)

# libtool relinks a component as it installs it, against the library that is already installed.
# The name is hidden from automake, which would take this for a replacement of its own rule.
install_components = install-componentLTLIBRARIES
$(install_components): install-libLTLIBRARIES
