# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../job.sh.
# Jobs that outlive a killed rank, which only Open MPI 5 allows.

# After a death, Open MPI 5.0.7 can hang in its final fence over any BTL. Without that fence, a rank
# that still has something for the victim in MPI_Finalize also warns of it.
plan_failures() {
    local words=("${btl[@]}" ranks=4 mca.async_mpi_finalize=1)
    [ "$ompi_major" != 4 ] || return 0
    group failures/udp two-hosts udp_failure_tests "${words[@]}" via=udp --pause=0.3
    group failures/strict two-hosts strict_failure_tests "${words[@]}" "${strict_words[@]}" --pause=0.3
    group failures/roce rxe roce_failure_tests "${words[@]}" "${roce[@]}" rc_threshold=16 \
        --max-size=262144
}

udp_failure_tests() {
    check before-contact survivors_finish killed-before-contact
    check timeouts survivors_are_only_warned killed-before-contact --pause=2.5 contact_timeout=1 \
        silence_timeout=1
    check in-transfer survivors_finish killed-in-transfer
    check contexts survivors_finish killed-in-transfer contexts=2 env.VICTIM=0
    check threads survivors_finish killed-among-threads
    check in-quiet-epoch survivors_finish killed-in-quiet-epoch
    check in-access survivors_finish killed-in-access
    check window-leader survivors_finish killed-in-access env.VICTIM=2
    check summary summary_spares_victim killed-while-idle summary=1
}

strict_failure_tests() {
    local rc=(env.RDMUD_STRICT_PROFILE=mlx5 rc_threshold=16) name
    for name in in-transfer in-access among-threads; do
        check "rc/$name" with_device survivors_were_connected "killed-$name" "${rc[@]}"
        check "srd/$name" with_device survivors_used_rdma "killed-$name" env.RDMUD_STRICT_PROFILE=srd
    done
}

roce_failure_tests() {
    check ud survivors_finish killed-in-transfer rc_max=0
    check connected survivors_were_connected killed-while-idle
    check in-transfer survivors_were_connected killed-in-transfer
    check in-access survivors_were_connected killed-in-access
}

launch_with_ulfm() {
    # shellcheck disable=SC2034 # launch reads it.
    local launcher_options=(--with-ft ulfm)
    launch "$@"
    local survivors=$((setting[ranks] - 1))
    [ "$(grep -c '^cases: rank=' "$output")" = "$survivors" ] || fail "not every survivor finished"
    [ "$(grep -c "^rdmud: rank=.* link=${setting[via]} " "$output")" = "$survivors" ] ||
        fail "not every survivor used ${setting[via]}"
}

# Open MPI warns of any window in such a job, so only rdmud's messages count.
survivors_finish() {
    launch_with_ulfm "$@"
    if grep -av '^rdmud: rank=' "$output" | grep -a rdmud; then
        fail "rdmud complained"
    fi
}

survivors_are_only_warned() {
    launch_with_ulfm "$@"
    if grep -E 'the job ends|finalized without' "$output"; then
        fail "a timeout ended a rank, or its wait in MPI_Finalize"
    fi
}

survivors_were_connected() {
    survivors_finish "$@"
    (($(total rc_peers) > 0)) || fail "there was no connection"
}

survivors_used_rdma() {
    survivors_finish "$@"
    (($(total rdma_bytes) > 0)) || fail "nothing moved by RDMA"
}

summary_spares_victim() {
    launch_with_ulfm "$@"
    grep -q "this leaves out 1 of the job's 4 ranks" "$output" || fail "the summary lacks a survivor"
}
