# RDMUD_CHECK_VERBS
# Finds libibverbs, and librdmacm, which only iWARP needs. A missing one costs its link and a
# warning, or is an error if its --with option was given. Lists the links in rdmud_links.
# EFA's SRD needs only libefa's header, and is left out silently unless it was asked for.
AC_DEFUN([RDMUD_CHECK_VERBS], [
AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--with-verbs], [insist on rdmud's verbs link @<:@default: if found@:>@])])
AC_ARG_WITH([rdmacm],
    [AS_HELP_STRING([--with-rdmacm], [insist on rdmud's iWARP link @<:@default: if found@:>@])])
AC_ARG_WITH([efa],
    [AS_HELP_STRING([--with-efa], [insist on rdmud's use of EFA's SRD @<:@default: if found@:>@])])
rdmud_links="udp shm"
rdmud_have_efadv=0 rdmud_srd=no
rdmud_have_verbs=0
rdmud_have_rdmacm=0
AS_IF([test "$with_verbs" != no], [
    AC_CHECK_HEADER([infiniband/verbs.h],
        [AC_CHECK_LIB([ibverbs], [_ibv_query_gid_ex], [rdmud_have_verbs=1])])
    AS_IF([test $rdmud_have_verbs = 0], [_RDMUD_DO_WITHOUT([verbs], [RDMA adapters],
        [infiniband/verbs.h and libibverbs from rdma-core 32 or later], [libibverbs-dev])])])
AS_IF([test $rdmud_have_verbs = 1], [
    AC_CHECK_MEMBERS([struct ibv_port_attr.active_speed_ex], [], [], [[#include <infiniband/verbs.h>]])
    AC_CHECK_DECLS([ibv_is_fork_initialized], [], [], [[#include <infiniband/verbs.h>]])
    VERBS_LIBS=-libverbs
    AS_IF([test "$with_rdmacm" != no], [
        AC_CHECK_HEADER([rdma/rdma_cma.h],
            [AC_CHECK_LIB([rdmacm], [rdma_create_id], [rdmud_have_rdmacm=1])])
        AS_IF([test $rdmud_have_rdmacm = 1],
            [VERBS_LIBS="-lrdmacm $VERBS_LIBS" rdmud_links="iwarp $rdmud_links"],
            [_RDMUD_DO_WITHOUT([rdmacm], [iWARP adapters], [rdma/rdma_cma.h and librdmacm],
                [librdmacm-dev])])])
    rdmud_links="verbs $rdmud_links"],
    [test "${with_rdmacm-no}" != no], [AC_MSG_ERROR([--with-rdmacm needs the verbs link too])])
AS_IF([test $rdmud_have_verbs = 1 && test "$with_efa" != no], [
    AC_CHECK_DECL([EFADV_DEVICE_ATTR_CAPS_RNR_RETRY],
        [rdmud_have_efadv=1 rdmud_srd=yes
         AC_CHECK_FUNC([dlopen], [], [VERBS_LIBS="$VERBS_LIBS -ldl"])],
        [], [[#include <infiniband/efadv.h>]])])
AS_IF([test $rdmud_have_efadv = 0 && test "${with_efa-no}" != no],
    [AC_MSG_ERROR([--with-efa needs the verbs link and infiniband/efadv.h])])
AC_SUBST([VERBS_LIBS])
AC_DEFINE_UNQUOTED([RDMUD_HAVE_EFADV], [$rdmud_have_efadv], [1 if rdmud can use EFA's SRD])
AC_DEFINE_UNQUOTED([RDMUD_HAVE_VERBS], [$rdmud_have_verbs], [1 if rdmud's verbs link is built])
AC_DEFINE_UNQUOTED([RDMUD_HAVE_RDMACM], [$rdmud_have_rdmacm], [1 if rdmud can use iWARP ports])
AM_CONDITIONAL([HAVE_RDMACM], [test $rdmud_have_rdmacm = 1])
AM_CONDITIONAL([HAVE_VERBS], [test $rdmud_have_verbs = 1])
])

# _RDMUD_DO_WITHOUT(OPTION, WHAT_IS_LOST, WHAT_IS_MISSING, DEBIAN_PACKAGE)
AC_DEFUN([_RDMUD_DO_WITHOUT], [
rdmud_complaint="rdmud cannot use $2 without $3.
Install $4 (Debian, Ubuntu) or rdma-core-devel (RHEL, Fedora), or pass --without-$1."
AS_IF([test -n "$with_$1"], [AC_MSG_ERROR([$rdmud_complaint])], [AC_MSG_WARN([$rdmud_complaint])])
])
