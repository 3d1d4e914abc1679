# shellcheck shell=bash
# The release of UCX that is measured beside the distribution's. Open MPI's pml/ucx loads it in
# place of the other. It comes from conda-forge, with an rdma-core of its own.

NEWER_UCX=1.22
NEWER_UCX_DIR=$RDMUD_ROOT/build/ucx-$NEWER_UCX

has_newer_ucx() {
    [ -e "$NEWER_UCX_DIR/lib/libucp.so.0" ]
}

# Without micromamba there is none, and its transports are left out.
install_newer_ucx() {
    if ! has_newer_ucx && command -v micromamba >/dev/null; then
        echo "bench: installing UCX $NEWER_UCX in $NEWER_UCX_DIR" >&2
        quietly micromamba create --yes --prefix "$NEWER_UCX_DIR" --override-channels \
            --channel conda-forge "ucx=$NEWER_UCX"
    fi
}
