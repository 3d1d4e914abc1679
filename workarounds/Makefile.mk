# Whatever reaches into Open MPI's internals or works round one of its faults. The head of each file
# says which, and for which releases. The subfolder says what the file is linked into.
librdmud_la_SOURCES += \
    workarounds/common/memory_hooks.c workarounds/common/memory_hooks.h \
    workarounds/common/osc_select.c workarounds/common/osc_select.h \
    workarounds/common/release.c workarounds/common/release.h

mca_btl_rdmud_la_SOURCES += \
    workarounds/btl/ob1_header.c workarounds/btl/ob1_header.h \
    workarounds/btl/osc_deadlock.c workarounds/btl/osc_deadlock.h

mca_mtl_rdmud_la_SOURCES += \
    workarounds/mtl/buffered_send.c workarounds/mtl/buffered_send.h \
    workarounds/mtl/pml_bypass.c workarounds/mtl/pml_bypass.h \
    workarounds/mtl/request_guard.c workarounds/mtl/request_guard.h
