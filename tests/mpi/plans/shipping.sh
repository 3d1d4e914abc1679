# shellcheck shell=bash
# What is cheap to check of the tarball and the build; scripts/check-ship does the rest.

plan_shipping() {
    group shipping two-hosts shipping_tests
}

shipping_tests() {
    check tarball tarball_holds_every_file
    check without-verbs links_build_without_verbs
}
