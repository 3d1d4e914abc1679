# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../run.
# Threaded jobs on a build with ThreadSanitizer.

plan_races() {
    # An endpoint that is added late reaches other threads by a fence that the sanitizer cannot see.
    group races/btl two-hosts race_tests "${btl[@]}" via=udp LOSS=20 mca.mpi_add_procs_cutoff=1024
    group races/mtl two-hosts race_tests "${mtl[@]}" via=udp LOSS=20
    group races/overlap two-hosts overlap_race_tests "${mtl[@]}" overlap-order --effort=30
    group races/both-paths two-hosts race_tests "${mtl[@]}" via=udp ranks=4 mca.btl=rdmud,self least.shm_bytes=1
}

race_tests() {
    local threaded=(threads threads-apart threads-restart --effort=3)
    check one-context job_has_no_race "${threaded[@]}" flood-absent passive-target --pause=0.5
    check two-contexts job_has_no_race "${threaded[@]}" contexts=2
}

overlap_race_tests() {
    check udp job_has_no_race "${overlap_races[@]}" via=udp LOSS=20
    check shm job_has_no_race "${overlap_races[@]}" via=shm hosts=1 single_copy=0
}

# Configured as the main build was, but for its first two arguments, which name its folders.
build_with_thread_sanitizer() {
    local arguments
    read -ra arguments <"$build/arguments"
    configure_build "$build/races" "${arguments[@]:2}" --enable-sanitizers=thread 'CFLAGS=-O1 -g'
    quietly make -C "$build/races" -j "$(nproc)" install
    mpicc -D_GNU_SOURCE -shared -fPIC -o "$scratch/race_filter.so" "$RDMUD_ROOT/tests/mpi/race_filter.c"
}

# The program and Open MPI are not instrumented, and what they do through libc is not judged.
job_has_no_race() {
    local options=(ignore_noninstrumented_modules=1 "suppressions=$RDMUD_ROOT/tests/mpi/race_suppressions")
    build_with_thread_sanitizer
    # ompi_info cannot load the instrumented components, so it is asked about the usual ones first.
    component_info btl >/dev/null
    component_info mtl >/dev/null
    use_staged "$build/races"
    job_succeeds "$@" "env.TSAN_OPTIONS=${options[0]}:${options[1]}" \
        "env.LD_PRELOAD=$(gcc -print-file-name=libtsan.so):$scratch/race_filter.so"
}
