# RDMUD_CHECK_OPEN_MPI
# Finds the installed Open MPI through its mpicc and ompi_info. Substitutes MPI_CFLAGS and MPI_LIBS
# for MPI programs, OMPI_CPPFLAGS and OMPI_LIBS for components, and componentdir. Adds to CPPFLAGS
# and LDFLAGS the folders of the libraries that this Open MPI uses.
AC_DEFUN([RDMUD_CHECK_OPEN_MPI], [
AC_ARG_VAR([MPICC], [the mpicc of the Open MPI to build for])
AC_ARG_WITH([component-dir],
    [AS_HELP_STRING([--with-component-dir=DIR],
        [where to install the components @<:@default: Open MPI's own folder@:>@])])
AC_ARG_WITH([ompi-source],
    [AS_HELP_STRING([--with-ompi-source=PATH],
        [tarball or unpacked source of the installed Open MPI, for the headers that it lacks])])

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

_RDMUD_FIND_OMPI_SOURCE
_RDMUD_USE_OMPI_LIBRARIES
_RDMUD_CHECK_OMPI_HEADERS
_RDMUD_ALLOW_WIDE_SWAP

AM_CONDITIONAL([HAVE_OMPI_5], [test "${rdmud_ompi_version%%.*}" = 5])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OMPI_LIBS])
AC_SUBST([componentdir])
])

# Unpacks and checks the source, and copies its headers into the folder ompi-headers.
AC_DEFUN([_RDMUD_FIND_OMPI_SOURCE], [
rdmud_ompi_headers() {
    CC=$CC CPPFLAGS="$CPPFLAGS $MPI_CFLAGS" LDFLAGS=$LDFLAGS MPI_LIBS=$MPI_LIBS OMPI_INFO=$OMPI_INFO \
        "$srcdir/scripts/ompi-headers" "$[]1" "$OMPI_SOURCE" ompi-headers
}
rdmud_tarball=v$(AS_ECHO([$rdmud_ompi_version]) | cut -d . -f 1,2)/openmpi-$rdmud_ompi_version.tar.bz2
rdmud_get_source="Download the source of Open MPI $rdmud_ompi_version,
  https://download.open-mpi.org/release/open-mpi/$rdmud_tarball
and pass --with-ompi-source=${rdmud_tarball#*/}"
AC_SUBST([OMPI_SOURCE], [])
AS_IF([test -n "$with_ompi_source"], [
    # The shell leaves a tilde alone when it follows an option's equals sign.
    AS_CASE([$with_ompi_source], ['~/'*], [with_ompi_source=$HOME/${with_ompi_source@%:@??}])
    AS_IF([test ! -e "$with_ompi_source"],
        [AC_MSG_ERROR([--with-ompi-source: "$with_ompi_source" does not exist.
$rdmud_get_source])])
    OMPI_SOURCE=$(realpath "$with_ompi_source")
    AC_MSG_CHECKING([the version of Open MPI's source])
    rdmud_source_version=$(rdmud_ompi_headers version 2>&AS_MESSAGE_LOG_FD)
    AC_MSG_RESULT([${rdmud_source_version:-none}])
    AS_IF([test -z "$rdmud_source_version"],
        [AC_MSG_ERROR([--with-ompi-source: "$with_ompi_source" is not an unpacked Open MPI source tree,
nor a tarball of one that tar can read; a .bz2 needs bzip2, and a .xz needs xz.
The error is in config.log.
$rdmud_get_source])])
    AS_CASE([$rdmud_ompi_version], ["$rdmud_source_version"|"$rdmud_source_version"[[a-z]]*], [],
        [AC_MSG_ERROR([--with-ompi-source holds Open MPI $rdmud_source_version, but $rdmud_ompi_version is installed.
$rdmud_get_source])])
    AS_IF([! rdmud_ompi_headers copy], [AC_MSG_ERROR([cannot copy the headers of $OMPI_SOURCE])])])
])

# _RDMUD_USE_OMPI_LIBRARY(NAME)
# Finds the libNAME that Open MPI loads. Everything is then compiled with its headers, and linked
# with it and with a run path to it. Sets rdmud_prefix, which is empty if Open MPI loads none.
AC_DEFUN([_RDMUD_USE_OMPI_LIBRARY], [
AC_MSG_CHECKING([for Open MPI's lib$1])
rdmud_library=$(AS_ECHO(["$rdmud_loaded"]) | sed -n 's|^.lib$1[[-.]].* => \(/.*\) (.*|\1|p')
rdmud_prefix=
AS_IF([test -n "$rdmud_library"], [
    rdmud_library=$(realpath "$rdmud_library")
    rdmud_dir=${rdmud_library%/*}
    rdmud_prefix=${rdmud_dir%/lib*}
    rdmud_prefix=${rdmud_prefix:-/usr}
    # The linker and the loader search the system's folders anyway, and must search them last.
    AS_IF([test "$rdmud_prefix" != /usr || expr "$rdmud_dir" : '.*/lib.*/.*/' >/dev/null],
        [AS_CASE([" $LDFLAGS "], [*" -L$rdmud_dir "*], [],
            [LDFLAGS="$LDFLAGS -L$rdmud_dir -Wl,-rpath,$rdmud_dir"])])
    AS_IF([test "$rdmud_prefix" != /usr],
        [AS_CASE([" $CPPFLAGS "], [*" -isystem $rdmud_prefix/include "*], [],
            [CPPFLAGS="$CPPFLAGS -isystem $rdmud_prefix/include"])])])
AC_MSG_RESULT([${rdmud_library:-none}])
])

# _RDMUD_NEED_OWN_HEADER(HEADER, DEBIAN_PACKAGE, OTHER_PACKAGE)
# The header must belong to the library that was found last. Another release's might well compile.
# A user who cannot install the system's may name a copy in CPPFLAGS.
AC_DEFUN([_RDMUD_NEED_OWN_HEADER], [
rdmud_cure="Install $2 (Debian, Ubuntu) or $3."
AS_IF([test "$rdmud_prefix" = /usr && test -n "$ac_env_CPPFLAGS_value"], [],
    [test -n "$rdmud_prefix" && test ! -f "$rdmud_prefix/include/$1"],
    [AC_MSG_ERROR([Open MPI uses $rdmud_library,
but there is no $rdmud_prefix/include/$1. $rdmud_cure])])
_RDMUD_NEED_HEADER([$1], [$rdmud_cure])
])

# A process can hold only one copy of each library, so rdmud takes Open MPI's and not the system's.
AC_DEFUN([_RDMUD_USE_OMPI_LIBRARIES], [
rdmud_loaded=$(ldd "$(rdmud_ompi_path bindir)/ompi_info" 2>&AS_MESSAGE_LOG_FD)
_RDMUD_USE_OMPI_LIBRARY([mpi])
rdmud_embeds=
_RDMUD_USE_OMPI_LIBRARY([hwloc])
AS_IF([test -z "$rdmud_prefix"], [rdmud_embeds=hwloc])
_RDMUD_NEED_OWN_HEADER([hwloc.h], [libhwloc-dev], [hwloc-devel])
AC_CHECK_LIB([hwloc], [hwloc_topology_set_io_types_filter], [AC_SUBST([HWLOC_LIBS], [-lhwloc])],
    [AC_MSG_ERROR([cannot link with hwloc 2. $rdmud_cure])])
_RDMUD_USE_OMPI_LIBRARY([event_pthreads])
AS_IF([test -z "$rdmud_prefix"], [rdmud_embeds=libevent])
_RDMUD_NEED_OWN_HEADER([event.h], [libevent-dev], [libevent-devel])
# From 5.0 on, Open MPI's headers include PMIx's, and its modex macros call PMIx directly.
AS_CASE([$rdmud_ompi_version], [5.*|6.*], [_RDMUD_USE_OMPI_PMIX])
])

# conda-forge leaves out PMIx's headers. Open MPI's source has them too, and PMIx's ABI is stable.
AC_DEFUN([_RDMUD_USE_OMPI_PMIX], [
_RDMUD_USE_OMPI_LIBRARY([pmix])
AS_IF([test -f "$rdmud_prefix/include/pmix.h" || test ! -e "${rdmud_library%/*}/libpmix.so"],
    [_RDMUD_NEED_OWN_HEADER([pmix.h], [libpmix-dev], [pmix-devel])],
    [test -z "$OMPI_SOURCE"],
    [AC_MSG_ERROR([this Open MPI has not installed the headers of its PMIx.
$rdmud_get_source])],
    [rdmud_ompi_headers pmix],
    [CPPFLAGS="-isystem $PWD/ompi-headers/pmix $CPPFLAGS"],
    [AC_MSG_ERROR([cannot take PMIx's headers from $OMPI_SOURCE])])
OMPI_LIBS="$OMPI_LIBS -lpmix"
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

# The source's headers are searched after the installed ones, so they supply only what is lacking.
AC_DEFUN([_RDMUD_CHECK_OMPI_HEADERS], [
rdmud_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $OMPI_CPPFLAGS"
AC_CHECK_HEADER([opal_config.h], [], [], [/* on its own */])
CPPFLAGS=$rdmud_saved_cppflags
AS_IF([test -n "$OMPI_SOURCE"], [OMPI_CPPFLAGS="$OMPI_CPPFLAGS -isystem $PWD/ompi-headers/source"])
AS_IF([test "$ac_cv_header_opal_config_h" = no], [_RDMUD_GENERATE_OMPI_CONFIG])
CPPFLAGS="$CPPFLAGS $OMPI_CPPFLAGS"
AS_CASE([$rdmud_ompi_version], [5.*|6.*], [
    _RDMUD_NEED_HEADER([opal/mca/threads/mutex.h],
        [Open MPI $rdmud_ompi_version does not install all of its headers.
$rdmud_get_source])])
_RDMUD_NEED_HEADER([opal/mca/btl/btl.h], [config.log shows what the compiler missed.])
RDMUD_REFUSE_OLD_CUDA([#include <opal_config.h>],
    [Build for Open MPI 5.0 or later, or for a 4.1 without CUDA: ./configure MPICC=/path/to/mpicc])
CPPFLAGS=$rdmud_saved_cppflags
])

AC_DEFUN([_RDMUD_GENERATE_OMPI_CONFIG], [
AS_IF([test -n "$rdmud_embeds"],
    [AC_MSG_ERROR([this Open MPI lacks its developer headers, and they cannot be generated since it
has $rdmud_embeds compiled in. Configure Open MPI with --with-devel-headers.])],
    [test -z "$OMPI_SOURCE"],
    [AC_MSG_ERROR([this Open MPI lacks its developer headers, such as opal_config.h.
$rdmud_get_source
Debian's and Ubuntu's own Open MPI has them in libopenmpi-dev.])])
AC_MSG_NOTICE([generating Open MPI's developer headers, which takes a minute or two])
AS_IF([! rdmud_ompi_headers config],
    [AC_MSG_ERROR([cannot generate Open MPI's developer headers. See ompi-headers/configure.log.])])
OMPI_CPPFLAGS="$OMPI_CPPFLAGS -isystem $PWD/ompi-headers/config"
])
