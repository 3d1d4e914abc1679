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
    check off-debian check_names_what_is_missing
}

# shellcheck disable=SC2154 # scratch comes from ../run.
check_names_what_is_missing() {
    mkdir "$scratch/bin"
    ln -s /usr/bin/* "$scratch/bin"
    rm -f "$scratch"/bin/{apt-get,dpkg-query,clang}
    exits_with 0 env -u CI "PATH=$scratch/bin" "$RDMUD_ROOT/scripts/check" fuzz ompi5 verbs-link
    prints stderr '^check: nothing is installed off Debian; going on without: clang $'
    prints stdout 'SKIP fuzz: it needs clang ' 'SKIP ompi5: it needs Debian' '0 passed, 0 failed, 3 skipped'
}

# The MTL's pointer in each process lies in padding, where malloc now leaves garbage. The processes
# of the other host are created only at first use.
proc_slot_tests() {
    check dirty-padding job_succeeds all-pairs ranks=4 env.MALLOC_PERTURB_=165 \
        env.GLIBC_TUNABLES=glibc.malloc.tcache_count=0
}
