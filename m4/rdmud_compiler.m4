# RDMUD_COMPILER_FLAGS
# Adds warnings and sanitizers to RDMUD_CFLAGS, which apply to every file of the project.
AC_DEFUN([RDMUD_COMPILER_FLAGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror],
        [treat compiler warnings as errors @<:@default: only in a git checkout@:>@])],
    [], [AS_IF([test -e "$srcdir/.git"], [enable_werror=yes])])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
        [build with ASan and UBSan, or with ThreadSanitizer, for the tests])])

RDMUD_CFLAGS="$RDMUD_CFLAGS -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "$enable_werror" = yes], [RDMUD_CFLAGS="$RDMUD_CFLAGS -Werror"])
AS_CASE([${enable_sanitizers-no}],
    [yes], [RDMUD_CFLAGS="$RDMUD_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"],
    [thread], [
        # GCC warns of the fences in the headers of Open MPI, which ThreadSanitizer cannot follow.
        RDMUD_CFLAGS="$RDMUD_CFLAGS -fsanitize=thread -Wno-tsan"],
    [no], [],
    [AC_MSG_ERROR([--enable-sanitizers takes yes, no or thread, not '$enable_sanitizers'])])
])
