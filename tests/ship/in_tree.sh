# shellcheck shell=bash
# Open MPI built from Debian's copy of its source, with rdmud in it, and as little else as will run.

in_tree_prefix=/opt/openmpi

# keep_only FRAMEWORK COMPONENT...: autogen.pl passes over the framework's other components.
keep_only() {
    local folder
    for folder in {opal,ompi}/mca/"$1"/*/; do
        [[ ! -d $folder || " base ${*:2} " == *" $(basename "$folder") "* ]] || touch "$folder.opal_ignore"
    done
}

thin_out_tree() {
    local framework
    keep_only btl self sm vader
    keep_only coll basic libnbc self
    keep_only common sm
    keep_only event external
    keep_only hwloc external
    keep_only mtl rdmud
    keep_only osc rdma sm
    keep_only pmix ext3x
    keep_only pml cm ob1
    keep_only rcache grdma
    keep_only topo basic
    for framework in fbtl fcoll fs io op sharedfp vprotocol; do
        keep_only "$framework"
    done
}

# build_in_tree AUTOGEN_OPTION CONFIGURE_OPTION...
build_in_tree() {
    expect_absent
    unpack_tarball
    rdmud/scripts/add-to-ompi "$CHROOT_OMPI_SOURCE"
    rm -r rdmud
    (
        cd "$CHROOT_OMPI_SOURCE" || exit
        thin_out_tree
        ./autogen.pl --force "$1"
        ./configure "--prefix=$in_tree_prefix" --with-hwloc=external --with-libevent=external \
            --disable-mpi-fortran --disable-oshmem --disable-io-ompio --disable-dependency-tracking \
            CFLAGS=-O0 "${@:2}"
        make
        make install
    )
    rm -r "$CHROOT_OMPI_SOURCE"
    PATH=$in_tree_prefix/bin:$PATH
    hash -r
}

check_in_tree_4_1() {
    build_in_tree --no-oshmem "--with-pmix=$(pkg-config --variable=prefix pmix)" \
        --enable-mpirun-prefix-by-default
    run_jobs
}

# Debian has no PRRTE apart from its Open MPI, whose mpirun therefore starts the jobs. Their library
# can only be the new one, since Debian's has no rdmud.
check_in_tree_5_0() {
    : >"$CHROOT_OMPI_SOURCE/3rd-party/autogen.subdirs" # ROMIO
    build_in_tree --no-3rdparty=libevent,hwloc,pmix,prrte --with-pmix=external --without-prrte
    # See "On Debian 13" in docs/installing.md.
    PMIX_MCA_mca_base_component_path=$(pkg-config --variable=libdir pmix)/pmix
    export PMIX_MCA_mca_base_component_path OMPI_MCA_mca_base_component_path=SYSTEM_DEFAULT
    run_jobs
}
