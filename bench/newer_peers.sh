# shellcheck shell=bash
# The releases of UCX and libfabric that are measured beside the distribution's. Open MPI's pml/ucx
# and mtl/ofi load them in place of those. They come from conda-forge, each with an rdma-core of its
# own.

NEWER_UCX=1.22
NEWER_UCX_DIR=$RDMUD_ROOT/build/ucx-$NEWER_UCX
NEWER_LIBFABRIC=2.6
NEWER_LIBFABRIC_DIR=$RDMUD_ROOT/build/libfabric-$NEWER_LIBFABRIC
# A folder's name is the package and its release.
NEWER_PEER_DIRS=("$NEWER_UCX_DIR" "$NEWER_LIBFABRIC_DIR")

# has_newer_peer DIR
has_newer_peer() {
    [[ -e $1/lib/libucp.so.0 || -e $1/lib/libfabric.so.1 ]]
}

# install_newer_peers PLAN_TEXT: those that the plan needs. Without micromamba there are none.
install_newer_peers() {
    local folder package
    for folder in "${NEWER_PEER_DIRS[@]}"; do
        if [[ $1 == *"$folder"* ]] && ! has_newer_peer "$folder" && command -v micromamba >/dev/null; then
            package=${folder##*/}
            echo "bench: installing $package in $folder" >&2
            quietly micromamba create --yes --prefix "$folder" --override-channels \
                --channel conda-forge "${package/-/=}"
        fi
    done
}

# without_missing_peers PLAN_TEXT: prints the plan without the jobs of those that are not installed.
without_missing_peers() {
    local folder jobs=$1
    for folder in "${NEWER_PEER_DIRS[@]}"; do
        if [[ $jobs == *"$folder"* ]] && ! has_newer_peer "$folder"; then
            echo "bench: leaving out ${folder##*/}, which bench/run installs where it finds micromamba" >&2
            jobs=$(grep -vF "$folder" <<<"$jobs") || die "no other transport is left to measure"
        fi
    done
    echo "$jobs"
}
