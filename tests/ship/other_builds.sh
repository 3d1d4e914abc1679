# shellcheck shell=bash
# shellcheck disable=SC2154 # published, scratch and quick come from ./run and installing.sh.
# Open MPI as clusters have it: without developer headers, outside the loader's path, or on Debian 13.
# The system's own Open MPI, PMIx, hwloc and libevent stay installed, to be taken by mistake.

kept=$RDMUD_ROOT/build/ship

# use_kept NAME: puts that Open MPI first in PATH, under a layer that takes every change to it.
use_kept() {
    mkdir changes work
    mount -t overlay -o "lowerdir=$kept/$1,upperdir=$PWD/changes,workdir=$PWD/work" kept "$kept/$1"
    PATH=$kept/$1/bin:$PATH
    hash -r
}

expect_configure_to_ask_for() {
    ! env -C rdmud ./configure 2>error || fail "configure succeeded without the source"
    grep -F "/$1.tar.bz2" error || fail "configure did not name the release to download"
}

# expect_own PREFIX LIBRARY...: the tools and librdmud find these there, with no help.
expect_own() {
    local file library
    for file in /usr/local/{bin/rdmud-{info,check},lib/librdmud.so}; do
        for library in "${@:2}"; do
            ldd "$file" | grep "lib$library\.so.* => $1/" || fail "$file does not load $1's lib$library"
        done
    done
}

# expect_no_header_from REGEX: of those that the build in the folder `elsewhere` has read.
expect_no_header_from() {
    grep -rqs '/pmix\.h' --include='*.Plo' elsewhere || fail "the build has not recorded its headers"
    ! grep -rEo -m 1 --include='*.Plo' "$1" elsewhere || fail "the build read the system's headers"
}

run_conda_jobs() {
    expect_own "$kept/conda" open-pal pmix hwloc
    expect_no_header_from '/usr/(include/(hwloc|event)|lib/[^ ]*/(pmix2|openmpi))'
    run_jobs
    run_roce_jobs
}

# It has CUDA and Fortran, which this system lacks, and no headers for its PMIx.
check_conda() {
    use_kept conda
    export OMPI_CC=gcc # For the test program, since conda's own compiler is not installed.
    ship_cases+=(mca.osc=^ucx) # Without an adapter, it prints an error for each window.
    unpack_tarball
    expect_configure_to_ask_for openmpi-5.0.7
    env -C rdmud ./configure "$quick" --enable-werror "--with-ompi-source=$published/openmpi.tar.xz"
    install_and_remove run_conda_jobs
}

# Only options that save time are added. PMIx is the one that a system without any would get.
build_plain() {
    mkdir plain
    env -C plain ../openmpi/configure "--prefix=$kept/plain" --without-ofi --with-pmix=internal \
        --disable-mpi-fortran --disable-oshmem --disable-io-romio --disable-dependency-tracking CFLAGS=-O0
    make -C plain
    make -C plain install
    touch "$kept/plain/complete"
}

run_plain_jobs() {
    expect_own "$kept/plain" open-pal pmix
    expect_no_header_from '/usr/lib/[^ ]*/(pmix2|openmpi)'
    run_jobs
    run_roce_jobs
    OMPI_MCA_mca_base_component_path=$kept/plain/lib/openmpi "$kept/conda/bin/ompi_info" >info 2>error
    grep 'it was configured with CUDA' error || fail "conda's Open MPI did not refuse this build"
    ! grep rdmud info || fail "conda's Open MPI loaded this build"
}

# It has no slot for an MTL in ompi_proc_t. The source is given as a folder.
check_plain() {
    mkdir openmpi
    tar --extract --no-same-owner --strip-components=1 --directory openmpi --file "$published/openmpi.tar.xz"
    [ -e "$kept/plain/complete" ] || build_plain
    use_kept plain
    unpack_tarball
    env -C rdmud ./configure "$quick" --enable-werror "--with-ompi-source=$PWD/openmpi"
    install_and_remove run_plain_jobs
}

# Each of the two cures is taken from what `make install` prints.
check_debian13() {
    unpack_tarball
    expect_configure_to_ask_for "openmpi-$(dpkg-query --show -f '${source:Upstream-Version}' openmpi-bin)"
    env -C rdmud ./configure "$quick" "--with-ompi-source=$published/openmpi.tar.xz"
    make -C rdmud
    make -C rdmud install | tee said
    prepare_jobs
    launch "${ship_btl[@]}" ping-pong
    [ "$status" != 0 ] || fail "jobs find rdmud without a cure, so none should be printed"
    (
        eval "$(grep '^  export ' said)"
        job_succeeds "${ship_btl[@]}" ping-pong
    )
    eval "$(sed -n 's/^  sudo //p' said)"
    run_jobs
    ! make -C rdmud install | grep dpkg-divert || fail "the cure is printed after it has been applied"
}
