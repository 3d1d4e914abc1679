# What configure.ac and configure.m4 have in common.

m4_define([RDMUD_RELEASE], [0.2.0])

# RDMUD_DESCRIBE_PRODUCT
# Defines the version and the timers, and starts RDMUD_CFLAGS with what the code relies on.
AC_DEFUN([RDMUD_DESCRIBE_PRODUCT], [
AC_SUBST([RDMUD_VERSION], [RDMUD_RELEASE])
AC_DEFINE([RDMUD_VERSION], ["RDMUD_RELEASE"], [the version of rdmud])
m4_pushdef([rdmud_parts], m4_split(RDMUD_RELEASE, [\.]))
AC_DEFINE([RDMUD_MAJOR_VERSION], m4_argn(1, rdmud_parts), [the first part of rdmud's version])
AC_DEFINE([RDMUD_MINOR_VERSION], m4_argn(2, rdmud_parts), [the second])
AC_DEFINE([RDMUD_RELEASE_VERSION], m4_argn(3, rdmud_parts), [the third])
m4_popdef([rdmud_parts])

AC_ARG_ENABLE([timers],
    [AS_HELP_STRING([--enable-timers], [time rdmud's steps of sending and receiving, for report=2])])
AS_IF([test "$enable_timers" = yes], [rdmud_timers=1], [rdmud_timers=0])
AC_DEFINE_UNQUOTED([RDMUD_ENABLE_TIMERS], [$rdmud_timers], [1 if rdmud's steps are timed])

# Open MPI loads components with RTLD_GLOBAL; calls within ours need not allow for interposition.
AC_SUBST([RDMUD_CFLAGS], ["-std=gnu11 -pthread -fno-semantic-interposition -fno-plt"])
])

# RDMUD_REFUSE_OLD_CUDA(INCLUDES, CURE)
# Open MPI 4.1 has no accelerator framework, through which rdmud finds and copies a GPU's memory.
AC_DEFUN([RDMUD_REFUSE_OLD_CUDA], [
AC_MSG_CHECKING([whether this is a CUDA build of Open MPI 4.1])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([$1
#if !(OPAL_MAJOR_VERSION < 5 && OPAL_CUDA_SUPPORT)
#error it is not
#endif])],
    [AC_MSG_RESULT([yes])
     AC_MSG_ERROR([rdmud does not support a CUDA build of Open MPI 4.1.
It would take a GPU's buffers for host memory, and jobs would crash or move wrong data.
$2])],
    [AC_MSG_RESULT([no])])
])
