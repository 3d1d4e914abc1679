# Whatever reaches into Open MPI's internals or works round one of its faults. The head of each file
# says which, and for which releases. The subfolder says what the file is linked into.
librdmud_la_SOURCES += \
    workarounds/common/layout.c workarounds/common/layout.h \
    workarounds/common/memory_hooks.c workarounds/common/memory_hooks.h \
    workarounds/common/osc_failures.c workarounds/common/osc_failures.h \
    workarounds/common/osc_locks.c workarounds/common/osc_locks.h \
    workarounds/common/osc_select.c workarounds/common/osc_select.h \
    workarounds/common/proc_slot.c workarounds/common/proc_slot.h \
    workarounds/common/release.c workarounds/common/release.h \
    workarounds/common/ulfm.c workarounds/common/ulfm.h

mca_btl_rdmud_la_SOURCES += \
    workarounds/btl/bml_removal.c workarounds/btl/bml_removal.h \
    workarounds/btl/ob1_early_message.c workarounds/btl/ob1_early_message.h \
    workarounds/btl/ob1_header.c workarounds/btl/ob1_header.h \
    workarounds/btl/ob1_ties.c workarounds/btl/ob1_ties.h \
    workarounds/btl/ob1_truncation.c workarounds/btl/ob1_truncation.h \
    workarounds/btl/osc_deadlock.c workarounds/btl/osc_deadlock.h \
    workarounds/btl/osc_local_swap.c workarounds/btl/osc_local_swap.h

mca_mtl_rdmud_la_SOURCES += \
    workarounds/mtl/bare_convertor.h \
    workarounds/mtl/buffered_send.c workarounds/mtl/buffered_send.h \
    workarounds/mtl/pml_bypass.c workarounds/mtl/pml_bypass.h \
    workarounds/mtl/pml_table.c workarounds/mtl/pml_table.h \
    workarounds/mtl/request_guard.c workarounds/mtl/request_guard.h \
    workarounds/mtl/retired_cids.c workarounds/mtl/retired_cids.h
