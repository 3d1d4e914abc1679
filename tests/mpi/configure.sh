# shellcheck shell=bash
# shellcheck disable=SC2154 # scratch comes from ./run.
# configure must say which package is missing.

# configure_names TEXT ARGUMENT...: configure fails, and its error has the text.
configure_names() {
    if env -C "$scratch" "$RDMUD_ROOT/configure" "${@:2}" 2>"$scratch/error"; then
        fail "configure succeeded"
    fi
    cat "$scratch/error"
    grep -qF -- "$1" "$scratch/error" || fail "the error does not say '$1'"
}

# configure_without HEADER PACKAGE: a header that cannot be compiled stands for a missing one.
configure_without() {
    mkdir -p "$(dirname "$scratch/include/$1")"
    echo '#error not installed' >"$scratch/include/$1"
    configure_names "$2" "CPPFLAGS=-I$scratch/include"
    grep -qF -- "$1" "$scratch/error" || fail "the error does not name $1"
}
