# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh, and the rest from ../run.
# Buffers on the pretend GPU of tests/device, which only Open MPI 5 can load.

plan_gpu() {
    if [ "$ompi_major" = 4 ]; then
        group configure two-hosts cuda_tests
    elif [ "$ompi_major" = 5 ]; then
        local gpu=(mca.accelerator=pretend
            "env.OMPI_MCA_mca_base_component_path=$build/tests/device/.libs:${OMPI_MCA_mca_base_component_path-}")
        # Unless told to, the strict device cannot pin the GPU's memory, and an attempt is a failure.
        local strict=("${strict_words[@]}" env.RDMUD_STRICT_PROFILE=mlx5 "${connected[@]}"
            most.pin_failures=0 most.rc_failures=0)
        group gpu/btl two-hosts btl_gpu_tests "${gpu[@]}" "${btl[@]}" via=udp
        group gpu/mtl two-hosts mtl_gpu_tests "${gpu[@]}" "${mtl[@]}" via=udp
        group gpu/btl/strict two-hosts btl_strict_gpu_tests "${gpu[@]}" "${btl[@]}" "${strict[@]}"
        group gpu/mtl/strict two-hosts mtl_strict_gpu_tests "${gpu[@]}" "${mtl[@]}" shm=0 "${strict[@]}"
        local direct=("${strict[@]}" gpu_direct=1 env.PRETEND_CAN_BE_PINNED=1)
        group gpu/btl/direct two-hosts direct_gpu_tests "${gpu[@]}" "${btl[@]}" "${direct[@]}"
        group gpu/mtl/direct two-hosts direct_gpu_tests "${gpu[@]}" "${mtl[@]}" shm=0 "${direct[@]}"
    fi
}

gpu_cases=(device-footprint device-unused device-messages device-flood device-accesses device-accumulates)

cuda_tests() {
    check cuda configure_refuses_cuda
}

# gpu_job_ends TEXT WORD...: the job ends with that message, and not by a signal.
gpu_job_ends() {
    launch "${@:2}"
    [ "$status" != 0 ] || fail "the job succeeded"
    grep -qF -- "$1" "$output" || fail "the job did not say '$1'"
    ! grep -E 'Segmentation fault|Process received signal' "$output" || fail "a rank crashed"
}

btl_gpu_tests() {
    local no_window="A window cannot lie in a GPU's memory"
    check udp job_succeeds "${gpu_cases[@]}" device-pipeline
    check backlog job_succeeds device-backlog
    check exhaustion job_succeeds device-exhaustion
    check killed survivors_finish killed-in-device-send ranks=4 mca.async_mpi_finalize=1
    check udp-threads job_succeeds device-threads
    check self job_succeeds device-self device-unused mca.btl=rdmud carries=all
    check one-host job_succeeds device-accesses device-accumulates device-messages hosts=1 \
        "mca.btl=rdmud,$shared_memory,self" carries=remote
    check window gpu_job_ends "$no_window" device-window
    check attach gpu_job_ends "$no_window" device-attach
    check failed-copy gpu_job_ends 'could not be copied to or from a GPU' device-broken
}

# Within a host, messages go through shared memory and windows through UDP.
mtl_gpu_tests() {
    check udp job_succeeds device-direct "${gpu_cases[@]}" device-self device-away device-pipeline device-pipeline-chunks
    check backlog job_succeeds device-backlog
    check shm job_succeeds device-direct "${gpu_cases[@]}" device-away hosts=1 least.shm_bytes=25%
    check shm-threads job_succeeds device-threads hosts=1 least.shm_bytes=25%
}

# In the flood and in the accesses all RDMA is to or from a staging buffer.
btl_strict_gpu_tests() {
    check all on_device 'read_bytes written_bytes' "${gpu_cases[@]}" device-pipeline
    check killed with_device survivors_finish killed-in-device-receive ranks=4 mca.async_mpi_finalize=1
    check flood on_device read_bytes device-flood least.rdma_bytes=90%
    check threads on_device 'read_bytes written_bytes' device-threads
}

mtl_strict_gpu_tests() {
    check all on_device 'read_bytes written_bytes' device-direct "${gpu_cases[@]}" device-away
}

direct_gpu_tests() {
    check unstaged on_device 'read_bytes written_bytes' device-unstaged device-messages device-accesses
    check srd on_device 'reordered read_bytes written_bytes' device-unstaged device-messages device-accesses \
        env.RDMUD_STRICT_PROFILE=srd least.rc_peers= least.rc_packets= most.rc_peers=0
    check eviction on_device written_bytes device-eviction
    check fallback on_device read_bytes device-fallback most.pin_failures= least.pin_failures=1
    check threads on_device 'read_bytes written_bytes' device-threads
    check broken breaks_on_device rc_sends device-repeated env.RDMUD_FAULT_BREAK_ON=rdma \
        env.RDMUD_FAULT_BREAK_AFTER=3 env.RDMUD_FAULT_BREAKS=0 most.rc_failures= least.rc_failures=1 \
        least.rdma_bytes=
}
