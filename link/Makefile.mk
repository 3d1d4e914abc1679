noinst_LTLIBRARIES += liblink.la

liblink_la_SOURCES = \
    link/address.c link/address.h \
    link/datagram.h \
    link/link.h \
    link/port.c link/port.h \
    link/port_list.c link/port_list.h \
    link/port_table.c link/port_table.h \
    link/text.c link/text.h \
    link/udp.c link/udp.h link/udp_ports.c link/udp_socket.c
liblink_la_LIBADD = $(VERBS_LIBS)
