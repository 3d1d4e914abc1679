# shellcheck shell=bash
# shellcheck disable=SC2154 # The lists of words come from ../plan.sh.
# What is cheap to check of the tarball and the build; scripts/check-ship does the rest.

plan_shipping() {
    group shipping two-hosts shipping_tests
    group shipping/mtl two-hosts proc_slot_tests "${mtl[@]}" via=udp "${brief[@]}"
}

shipping_tests() {
    check tarball tarball_holds_every_file
    check without-verbs links_build_without_verbs
}

# The MTL's pointer in each process lies in padding, where malloc now leaves garbage. The processes
# of the other host are created only at first use.
proc_slot_tests() {
    check dirty-padding job_succeeds all-pairs ranks=4 env.MALLOC_PERTURB_=165 \
        env.GLIBC_TUNABLES=glibc.malloc.tcache_count=0
}
