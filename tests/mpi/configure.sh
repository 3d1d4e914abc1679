# shellcheck shell=bash
# shellcheck disable=SC2154 # scratch and build come from ./run.
# configure must say which package is missing, and the tarball must be whole.

# configure_names TEXT ARGUMENT...: configure fails, and its error has the text.
configure_names() {
    if env -C "$scratch" "$RDMUD_ROOT/configure" "${@:2}" 2>"$scratch/error"; then
        fail "configure succeeded"
    fi
    cat "$scratch/error"
    grep -qF -- "$1" "$scratch/error" || fail "the error does not say '$1'"
}

# hide_header HEADER: under -I$scratch/include, one that cannot be compiled stands for a missing one.
hide_header() {
    mkdir -p "$(dirname "$scratch/include/$1")"
    echo '#error not installed' >"$scratch/include/$1"
}

# configure_without HEADER PACKAGE
configure_without() {
    hide_header "$1"
    configure_names "$2" --with-verbs "CPPFLAGS=-I$scratch/include"
    grep -qF -- "$1" "$scratch/error" || fail "the error does not name $1"
}

# Open MPI's own header, but for the one line in which a CUDA build differs.
configure_refuses_cuda() {
    mkdir "$scratch/include"
    printf '%s\n' '#include_next <opal_config.h>' '#undef OPAL_CUDA_SUPPORT' '#define OPAL_CUDA_SUPPORT 1' \
        >"$scratch/include/opal_config.h"
    configure_names 'does not support a CUDA build of Open MPI 4.1' "CPPFLAGS=-I$scratch/include"
    grep -qF 'Build for Open MPI 5.0' "$scratch/error" || fail "the error names no cure"
}

tarball_holds_every_file() {
    [ -e "$RDMUD_ROOT/.git" ] || cannot_run "this is not a git checkout"
    make -C "$build" distdir "distdir=$scratch/tarball"
    git -C "$RDMUD_ROOT" ls-files -- ':!.ci' ':!.git*' | sort >"$scratch/tracked"
    [ -s "$scratch/tracked" ] || fail "git lists no file"
    if find "$scratch/tarball" -type f -printf '%P\n' | sort | comm -13 - "$scratch/tracked" | grep .; then
        fail "no Makefile.mk lists these files"
    fi
}

# Only the links and what is built from them alone; scripts/check-ship no-verbs runs whole jobs.
links_build_without_verbs() {
    hide_header infiniband/verbs.h
    hide_header rdma/rdma_cma.h
    cd "$scratch" || return
    "$RDMUD_ROOT/configure" "CPPFLAGS=-I$scratch/include" CFLAGS=-O0 --disable-dependency-tracking 2>warnings
    grep libibverbs-dev warnings || fail "configure did not name the missing package"
    make -j "$(nproc)" tools/rdmud-info
    [ "$(tools/rdmud-info --version | sed 1d)" = 'links: udp' ] || fail "the wrong links are built"
    ! readelf --dynamic tools/rdmud-info | grep -E 'libibverbs|librdmacm' || fail "it needs these"
}
