AC_PREREQ([2.69])
AC_INIT([rdmud], [0.1.0])
AC_CONFIG_SRCDIR([core/engine.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([rdmud_config.h rdmud_build.h:rdmud_build.in])

# After each test Autoconf removes any core dump, and would complain each time of our folder core.
rm() {
    AS_IF([test "$1 $2" = "-f core"], [shift 2; set -- -f "$@"])
    command rm "$@"
}

AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

RDMUD_CHECK_OPEN_MPI
RDMUD_CHECK_VERBS
RDMUD_COMPILER_FLAGS

AC_CHECK_LIB([hwloc], [hwloc_topology_set_io_types_filter], [AC_SUBST([HWLOC_LIBS], [-lhwloc])],
    [AC_MSG_ERROR([cannot link with hwloc 2. Install libhwloc-dev (Debian, Ubuntu) or hwloc-devel.])])

AC_ARG_ENABLE([timers],
    [AS_HELP_STRING([--enable-timers], [time the steps of sending and receiving, for report=2])])
AS_IF([test "$enable_timers" = yes], [rdmud_timers=1], [rdmud_timers=0])
AC_DEFINE_UNQUOTED([RDMUD_ENABLE_TIMERS], [$rdmud_timers], [1 if the steps are timed])

m4_define([rdmud_version], m4_split(AC_PACKAGE_VERSION, [\.]))
AC_DEFINE([RDMUD_MAJOR_VERSION], m4_argn(1, rdmud_version), [the first part of the version])
AC_DEFINE([RDMUD_MINOR_VERSION], m4_argn(2, rdmud_version), [the second])
AC_DEFINE([RDMUD_RELEASE_VERSION], m4_argn(3, rdmud_version), [the third])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [rdmud_cmocka=yes], [rdmud_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$rdmud_cmocka" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
rdmud $PACKAGE_VERSION
  Open MPI     $rdmud_ompi_version
  links        $rdmud_links
  components   $componentdir
  library      $prefix
  unit tests   $rdmud_cmocka (they need cmocka: libcmocka-dev or libcmocka-devel)
"])
