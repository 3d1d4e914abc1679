# RDMUD_CHECK_VERBS
# Requires libibverbs unless --without-verbs is given, so that nobody loses RDMA by accident.
# librdmacm is optional, since only iWARP needs it.
AC_DEFUN([RDMUD_CHECK_VERBS], [
AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [build the UDP link alone])])
rdmud_links=udp
rdmud_have_verbs=0
rdmud_have_rdmacm=0
AS_IF([test "$with_verbs" != no], [
    AC_CHECK_HEADER([infiniband/verbs.h], [],
        [AC_MSG_ERROR([cannot find the header infiniband/verbs.h.
Install libibverbs-dev (Debian, Ubuntu) or rdma-core-devel (RHEL, Fedora),
or pass --without-verbs to build the UDP link alone.])])
    AC_CHECK_LIB([ibverbs], [_ibv_query_gid_ex], [VERBS_LIBS=-libverbs],
        [AC_MSG_ERROR([cannot link with libibverbs from rdma-core 32 or later.
Upgrade libibverbs-dev or rdma-core-devel, or pass --without-verbs to build the UDP link alone.])])
    AC_CHECK_DECLS([ibv_is_fork_initialized], [], [], [[#include <infiniband/verbs.h>]])
    rdmud_links="verbs udp"
    rdmud_have_verbs=1
    AC_CHECK_HEADER([rdma/rdma_cma.h],
        [AC_CHECK_LIB([rdmacm], [rdma_create_id], [rdmud_have_rdmacm=1])])
    AS_IF([test $rdmud_have_rdmacm = 1], [VERBS_LIBS="-lrdmacm $VERBS_LIBS"],
        [AC_MSG_WARN([cannot find librdmacm, so iWARP devices will not be used.
For them, install librdmacm-dev (Debian, Ubuntu) or rdma-core-devel (RHEL, Fedora).])])])
AC_SUBST([VERBS_LIBS])
AC_DEFINE_UNQUOTED([RDMUD_HAVE_VERBS], [$rdmud_have_verbs], [1 if the verbs link is built])
AC_DEFINE_UNQUOTED([RDMUD_HAVE_RDMACM], [$rdmud_have_rdmacm], [1 if iWARP ports can be used])
AM_CONDITIONAL([HAVE_RDMACM], [test $rdmud_have_rdmacm = 1])
AM_CONDITIONAL([HAVE_VERBS], [test $rdmud_have_verbs = 1])
])
