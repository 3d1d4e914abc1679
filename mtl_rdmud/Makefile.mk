noinst_LTLIBRARIES += libmatch.la
libmatch_la_SOURCES = \
    mtl_rdmud/match.c mtl_rdmud/match.h \
    mtl_rdmud/match_index.c mtl_rdmud/match_index.h \
    mtl_rdmud/table.c mtl_rdmud/table.h

component_LTLIBRARIES += mca_mtl_rdmud.la
mca_mtl_rdmud_la_SOURCES = \
    mtl_rdmud/mtl_rdmud.c mtl_rdmud/mtl_rdmud.h \
    mtl_rdmud/mtl_rdmud_budget.c mtl_rdmud/mtl_rdmud_budget.h \
    mtl_rdmud/mtl_rdmud_cid.c mtl_rdmud/mtl_rdmud_cid.h \
    mtl_rdmud/mtl_rdmud_component.c \
    mtl_rdmud/mtl_rdmud_data.c mtl_rdmud/mtl_rdmud_data.h \
    mtl_rdmud/mtl_rdmud_deferred.c mtl_rdmud/mtl_rdmud_deferred.h \
    mtl_rdmud/mtl_rdmud_device.c mtl_rdmud/mtl_rdmud_device.h \
    mtl_rdmud/mtl_rdmud_module.c mtl_rdmud/mtl_rdmud_module.h \
    mtl_rdmud/mtl_rdmud_path.c mtl_rdmud/mtl_rdmud_path.h \
    mtl_rdmud/mtl_rdmud_peer.c mtl_rdmud/mtl_rdmud_peer.h \
    mtl_rdmud/mtl_rdmud_progress.c mtl_rdmud/mtl_rdmud_progress.h \
    mtl_rdmud/mtl_rdmud_receive.c mtl_rdmud/mtl_rdmud_receive.h \
    mtl_rdmud/mtl_rdmud_rendezvous.c mtl_rdmud/mtl_rdmud_rendezvous.h \
    mtl_rdmud/mtl_rdmud_send.c mtl_rdmud/mtl_rdmud_send.h \
    mtl_rdmud/mtl_rdmud_transfer.c mtl_rdmud/mtl_rdmud_transfer.h \
    mtl_rdmud/mtl_rdmud_wire.h
mca_mtl_rdmud_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
mca_mtl_rdmud_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
mca_mtl_rdmud_la_LIBADD = libmatch.la librdmud.la $(OMPI_LIBS)
mca_mtl_rdmud_la_LDFLAGS = $(component_ldflags)
