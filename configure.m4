# Configures rdmud within Open MPI's tree, where scripts/add-to-ompi puts it.
#
# Both components, their library and the tools are built in this one folder. The BTL cannot be under
# opal/, since the library that it shares with the MTL links with libmpi, which is built later.

m4_include([ompi/mca/mtl/rdmud/m4/rdmud_product.m4])
m4_include([ompi/mca/mtl/rdmud/m4/rdmud_verbs.m4])

# MCA_ompi_mtl_rdmud_CONFIG(IF_BUILT, IF_NOT)
AC_DEFUN([MCA_ompi_mtl_rdmud_CONFIG], [
AC_CONFIG_FILES([ompi/mca/mtl/rdmud/Makefile])
AC_CONFIG_HEADERS([ompi/mca/mtl/rdmud/rdmud_build.h:ompi/mca/mtl/rdmud/rdmud_build.in
                   ompi/mca/mtl/rdmud/rdmud_config.h:ompi/mca/mtl/rdmud/rdmud_build.in])
RDMUD_DESCRIBE_PRODUCT
RDMUD_CHECK_VERBS
AC_SUBST([RDMUD_OPAL], [${OPAL_LIB_NAME-${OPAL_LIB_PREFIX}open-pal}])

# Always plugins, for the same reason. A _COMPILE_MODE macro would be the way to say so, but
# Open MPI 5.0.7 loses its answer.
compile_mode=dso

AC_MSG_CHECKING([whether rdmud can be loaded here])
AS_CASE([$host_os,$enable_shared,$enable_dlopen],
    [*,no,* | *,no], [rdmud_verdict="no, it needs shared libraries and dlopen"],
    [linux*], [rdmud_verdict=yes],
    [rdmud_verdict="no, it needs Linux"])
AC_MSG_RESULT([$rdmud_verdict])
AS_IF([test "$rdmud_verdict" = yes],
    [RDMUD_REFUSE_OLD_CUDA([],
        [Use Open MPI 5.0 or later, configure --without-cuda, or leave rdmud out with
--enable-mca-no-build=mtl-rdmud.])
     $1],
    [$2])
])
