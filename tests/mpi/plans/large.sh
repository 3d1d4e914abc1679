# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh and strict.sh.
# How much of large messages moves by RDMA from the first message on, or else is gathered by UD.

plan_large() {
    local side words
    for side in btl mtl; do
        words=("${btl[@]}")
        [ "$side" = btl ] || words=("${mtl[@]}" shm=0)
        group "large/strict/$side" two-hosts large_strict_tests "${words[@]}" "${strict_words[@]}" \
            env.RDMUD_STRICT_PROFILE=mlx5
    done
    group large/rc/btl rxe first_message_tests "${btl[@]}" "${roce[@]}"
    group large/iwarp/mtl siw first_message_tests "${mtl[@]}" shm=0 "${roce[@]}" via=iwarp devices=siw0,siw1
}

first_message_tests() {
    check first job_succeeds one-large --max-size=50000000 least.rdma_bytes=95%
}

# device_gathers BYTES WORD...: the device read at least so much straight from pinned memory.
device_gathers() {
    on_device datagrams "${@:2}" most.rdma_bytes=0
    (($(device_total gathered_bytes) >= $1)) || fail "the device gathered less than $1 bytes"
}

large_strict_tests() {
    local crowd=(ranks=27 hosts=1 --effort=100 least.rdma_bytes=90%)
    local srd=(env.RDMUD_STRICT_PROFILE=srd least.rdma_bytes=90%)
    check first on_device read_bytes one-large --max-size=50000000 least.rdma_bytes=95%
    check halo on_device read_bytes halo "${crowd[@]}"
    check transpose on_device read_bytes transpose "${crowd[@]}"
    check gather device_gathers 4900000 one-large --max-size=5000000 env.RDMUD_STRICT_PROFILE=efa
    check first-put on_device written_bytes one-put --max-size=5000000 least.rdma_bytes=95%
    check gather-put device_gathers 1900000 one-put --max-size=1000000 rc_threshold=16777216
    check no-cache-no-pins on_device datagrams one-large --max-size=1000000 rc_threshold=16777216 \
        rcache=0 most.pinned_bytes=0
    check no-connections-no-pins on_device datagrams one-large one-put --max-size=1000000 rc_max=0 \
        most.pinned_bytes=0
    check srd on_device read_bytes one-large --max-size=50000000 "${srd[@]}"
    check srd-put on_device written_bytes one-put --max-size=5000000 "${srd[@]}"
    check srd-transpose on_device read_bytes transpose "${crowd[@]}" "${srd[@]}" ranks=8
    check truncation on_device read_bytes truncation-long
    check truncation-gathered on_device gathered_bytes truncation-long env.RDMUD_STRICT_PROFILE=efa
}
