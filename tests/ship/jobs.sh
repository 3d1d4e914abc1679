# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # Variables are shared with ./run and tests/mpi/job.sh.
# What every kind of installation must be able to do.

ship_btl=(mca.pml=ob1 'mca.btl=rdmud,self')
ship_mtl=(mca.pml=cm mca.mtl=rdmud)
ship_cases=(ping-pong both-ways datatypes matching collectives windows --max-size=1048576 --effort=3)

# Compiles the test program with the mpicc in PATH, and sets what job.sh expects of its caller.
prepare_jobs() {
    local sources
    build=$scratch run_folder=$scratch rig=two-hosts group_settings=(via=udp)
    mapfile -t sources < <(sed -n '/^tests_mpi_cases_SOURCES/,/[^\\]$/p' "$RDMUD_ROOT/tests/mpi/Makefile.mk" |
        grep -o '[^[:space:]]*\.c\>')
    mkdir -p "$build/tests/mpi"
    env -C "$RDMUD_ROOT" mpicc -D_GNU_SOURCE -I. -pthread -o "$build/tests/mpi/cases" "${sources[@]}"
}

released_version() {
    sed -n 's/^m4_define(\[RDMUD_RELEASE\], \[\(.*\)\])$/\1/p' "$RDMUD_ROOT/m4/rdmud_product.m4"
}

# expect_installed LINKS: Open MPI and the tools have this version of rdmud, with these links.
expect_installed() {
    local component version
    version=$(released_version)
    ompi_info >"$scratch/info"
    for component in btl mtl; do
        grep "MCA $component: rdmud (.*Component v$version)" "$scratch/info" ||
            fail "ompi_info does not show version $version of $component/rdmud"
        ompi_info --param "$component" rdmud --level 9 --parsable | grep "built_links:value:$1$" ||
            fail "the links of $component/rdmud are not $1"
    done
    rdmud-info --version | grep -x "rdmud-info $version" || fail "rdmud-info is not of version $version"
}

expect_absent() {
    ompi_info >"$scratch/info"
    ! grep rdmud "$scratch/info" || fail "Open MPI has rdmud"
}

# run_jobs [LINKS]: jobs between two hosts through both components, the help texts and the tools.
run_jobs() {
    expect_installed "${1-verbs, iwarp, udp, shm}"
    prepare_jobs
    job_succeeds "${ship_btl[@]}" "${ship_cases[@]}"
    job_succeeds "${ship_mtl[@]}" "${ship_cases[@]}"
    launch "${ship_btl[@]}" both-ways window=1
    grep -q '2 to 8192' "$output" || fail "a wrong parameter is not explained"
    "$RDMUD_ROOT/tests/rig/two-hosts" mpirun -H n1,n2 --bind-to none "$(command -v rdmud-check)" \
        --timeout 30 ||
        fail "rdmud-check found a fault"
}

# After run_jobs, whose program it uses: both components on Soft-RoCE.
run_roce_jobs() {
    PREPARED=$scratch "$RDMUD_ROOT/tests/rig/guest" "$self" "$published" roce-jobs
}

# Runs in the guest. That is one host, so the MTL's windows too must be kept off shared memory.
check_roce_jobs() {
    local ud=(rc_max=0 most.rc_peers=0) rc=(rc_threshold=16 least.rc_peers=2 least.rdma_bytes=1)
    build=$PREPARED run_folder=$PREPARED rig=rxe
    group_settings=(via=verbs 'devices=rxe0,rxe1' mca.osc=^ucx 'mca.btl=rdmud,self' deadline=400
        "${ship_cases[@]}")
    job_succeeds "${ship_btl[@]}" "${ud[@]}"
    job_succeeds "${ship_btl[@]}" "${rc[@]}"
    job_succeeds "${ship_mtl[@]}" shm=0 "${ud[@]}"
    job_succeeds "${ship_mtl[@]}" shm=0 "${rc[@]}"
}
