# RDMUD_CHECK_OPEN_MPI
# Finds the installed Open MPI through its mpicc and ompi_info. Substitutes MPI_CFLAGS and MPI_LIBS
# for MPI programs, OMPI_CPPFLAGS and OMPI_LIBS for components, and componentdir.
AC_DEFUN([RDMUD_CHECK_OPEN_MPI], [
AC_ARG_VAR([MPICC], [the mpicc of the Open MPI to build for])
AC_ARG_WITH([component-dir],
    [AS_HELP_STRING([--with-component-dir=DIR],
        [where to install the components @<:@default: Open MPI's own folder@:>@])])
AC_ARG_WITH([ompi-source],
    [AS_HELP_STRING([--with-ompi-source=DIR],
        [unpacked source of the installed Open MPI, for the headers that 5.0 and 6.0 do not install])])

AC_PATH_PROG([MPICC], [mpicc])
AS_IF([! "$MPICC" --showme:version >/dev/null 2>&1],
    [AC_MSG_ERROR([cannot find Open MPI's mpicc.
Install libopenmpi-dev and openmpi-bin (Debian, Ubuntu) or openmpi-devel (RHEL, Fedora),
or name it: ./configure MPICC=/path/to/mpicc])])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$(dirname "$MPICC")$PATH_SEPARATOR$PATH])
AS_IF([test -z "$OMPI_INFO"],
    [AC_MSG_ERROR([cannot find ompi_info. Install openmpi-bin, or put its folder in PATH.])])

AC_MSG_CHECKING([the version of Open MPI])
rdmud_ompi_version=$("$MPICC" --showme:version 2>&1 | sed -n 's/.*Open MPI \([[^ ]]*\).*/\1/p')
AC_MSG_RESULT([$rdmud_ompi_version])
AS_CASE([$rdmud_ompi_version], [4.1.*|5.0.*|6.0.*], [],
    [AC_MSG_ERROR([rdmud supports Open MPI 4.1, 5.0 and 6.0, but $MPICC is from $rdmud_ompi_version.
Name another: ./configure MPICC=/path/to/mpicc])])

rdmud_ompi_path() {
    "$OMPI_INFO" --path "$[]1" --parsable | sed -n "s/^path:$[]1://p"
}
MPI_CFLAGS=
for rdmud_dir in $("$MPICC" --showme:incdirs); do
    MPI_CFLAGS="$MPI_CFLAGS -isystem $rdmud_dir"
done
MPI_LIBS=$("$MPICC" --showme:link)
OMPI_CPPFLAGS="$MPI_CFLAGS -isystem $(rdmud_ompi_path pkgincludedir)"
OMPI_LIBS="$MPI_LIBS -lopen-pal"

AS_CASE([$with_component_dir],
    [''], [componentdir=$(rdmud_ompi_path pkglibdir)],
    [/*], [componentdir=$with_component_dir],
    [AC_MSG_ERROR([--with-component-dir needs an absolute path, not "$with_component_dir"])])

AS_CASE([$rdmud_ompi_version], [5.*|6.*], [
    # Its headers include PMIx's, and its modex macros call PMIx directly.
    PKG_CHECK_MODULES([PMIX], [pmix], [], [PMIX_LIBS=-lpmix])
    OMPI_CPPFLAGS="$OMPI_CPPFLAGS $(AS_ECHO([" $PMIX_CFLAGS"]) | sed 's/ -I/ -isystem /g')"
    OMPI_LIBS="$OMPI_LIBS $PMIX_LIBS"])
AS_CASE([$rdmud_ompi_version], [5.*], [_RDMUD_WARN_OF_PMIX_PATH])
AS_IF([test -n "$with_ompi_source"], [_RDMUD_USE_OMPI_SOURCE])
_RDMUD_CHECK_OMPI_HEADERS
_RDMUD_ALLOW_WIDE_SWAP

AM_CONDITIONAL([HAVE_OMPI_5], [test "${rdmud_ompi_version%%.*}" = 5])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OMPI_LIBS])
AC_SUBST([componentdir])
])

# The mpirun of 5.0 passes this setting of PMIx on to Open MPI, which then looks for plugins only there.
AC_DEFUN([_RDMUD_WARN_OF_PMIX_PATH], [
rdmud_pmix_settings=$($PKG_CONFIG --variable=prefix pmix 2>/dev/null)/share/pmix-mca-params.conf
AS_IF([grep -qs '^mca_base_component_path' "$rdmud_pmix_settings"],
    [AC_MSG_WARN([$rdmud_pmix_settings may hide rdmud from jobs.
For the cure, see "On Debian 13" in docs/installing.md.])])
])

# The source is searched last, so it supplies only what the installation lacks.
AC_DEFUN([_RDMUD_USE_OMPI_SOURCE], [
AS_IF([test ! -f "$with_ompi_source/opal/mca/btl/btl.h" || test ! -f "$with_ompi_source/VERSION"],
    [AC_MSG_ERROR([--with-ompi-source: "$with_ompi_source" is not an unpacked Open MPI source tree])])
rdmud_source_version=$(sed -n -e 's/^major=//p' -e 's/^minor=//p' -e 's/^release=//p' \
    "$with_ompi_source/VERSION" | paste -s -d . -)
AS_CASE([$rdmud_ompi_version], ["$rdmud_source_version"|"$rdmud_source_version"[[a-z]]*], [],
    [AC_MSG_ERROR([--with-ompi-source holds Open MPI $rdmud_source_version, but $rdmud_ompi_version is installed.
Unpack the source of $rdmud_ompi_version (on Debian: apt-get source openmpi).])])
AC_SUBST([OMPI_SOURCE], [$(cd "$with_ompi_source" && pwd)])
OMPI_CPPFLAGS="$OMPI_CPPFLAGS -idirafter $OMPI_SOURCE"
])

# The inline free lists of Open MPI swap 16 bytes at once under MPI_THREAD_MULTIPLE. Without this
# flag, a compiler for x86-64 turns that into a call to a function that exists nowhere.
AC_DEFUN([_RDMUD_ALLOW_WIDE_SWAP], [
AC_CHECK_DECL([__x86_64__], [OMPI_CPPFLAGS="$OMPI_CPPFLAGS -mcx16"])
])

# _RDMUD_NEED_HEADER(HEADER, CURE)
AC_DEFUN([_RDMUD_NEED_HEADER], [
AC_CHECK_HEADER([$1], [], [AC_MSG_ERROR([cannot use the header $1.
$2])], [/* on its own */])
])

AC_DEFUN([_RDMUD_CHECK_OMPI_HEADERS], [
rdmud_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OMPI_CPPFLAGS"
_RDMUD_NEED_HEADER([opal_config.h],
    [This Open MPI lacks its developer headers. Install libopenmpi-dev (Debian, Ubuntu),
or configure Open MPI with --with-devel-headers.])
_RDMUD_NEED_HEADER([hwloc.h], [Install libhwloc-dev (Debian, Ubuntu) or hwloc-devel.])
_RDMUD_NEED_HEADER([event.h], [Install libevent-dev (Debian, Ubuntu) or libevent-devel.])
AS_CASE([$rdmud_ompi_version], [5.*|6.*], [
    _RDMUD_NEED_HEADER([pmix.h],
        [Install libpmix-dev (Debian, Ubuntu) or pmix-devel, or add its pmix.pc to PKG_CONFIG_PATH.])
    _RDMUD_NEED_HEADER([opal/mca/threads/mutex.h],
        [Open MPI $rdmud_ompi_version does not install all of its headers. Unpack its source
(on Debian: apt-get source openmpi) and pass --with-ompi-source=DIR.])])
_RDMUD_NEED_HEADER([opal/mca/btl/btl.h], [config.log shows what the compiler missed.])
RDMUD_REFUSE_OLD_CUDA([#include <opal_config.h>],
    [Build for Open MPI 5.0 or later, or for a 4.1 without CUDA: ./configure MPICC=/path/to/mpicc])
CPPFLAGS=$rdmud_saved_cppflags
])
