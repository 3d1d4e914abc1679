AC_PREREQ([2.69])
m4_include([m4/rdmud_product.m4])
AC_INIT([rdmud], RDMUD_RELEASE)
AC_CONFIG_SRCDIR([core/engine.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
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

RDMUD_DESCRIBE_PRODUCT
RDMUD_CHECK_OPEN_MPI
RDMUD_CHECK_VERBS
RDMUD_COMPILER_FLAGS

PKG_CHECK_MODULES([CMOCKA], [cmocka], [rdmud_cmocka=yes], [rdmud_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$rdmud_cmocka" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
rdmud $PACKAGE_VERSION
  Open MPI     $rdmud_ompi_version
  links        $rdmud_links
  EFA's SRD    $rdmud_srd
  components   $componentdir
  library      $prefix
  unit tests   $rdmud_cmocka (they need cmocka: libcmocka-dev or libcmocka-devel)
"])
