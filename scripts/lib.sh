# shellcheck shell=bash
# Installing and building, for the project's scripts. Source it from bash; it sets RDMUD_ROOT.

RDMUD_ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")

# shellcheck disable=SC2034 # Used by the scripts that source this one.
{
    PRODUCT_PACKAGES=(gcc libc6-dev make perl autoconf automake libtool pkg-config openmpi-bin
        libopenmpi-dev libhwloc-dev libevent-dev libibverbs-dev librdmacm-dev)
    BUILD_PACKAGES=("${PRODUCT_PACKAGES[@]}" libcmocka-dev)
    TWO_HOSTS_PACKAGES=(iproute2 nftables ethtool util-linux mount hostname)
    GUEST_PACKAGES=(qemu-system-x86 cpio kmod xz-utils iproute2 ibverbs-providers libelf1)
    CHROOT_PACKAGES=(mmdebstrap debian-archive-keyring uidmap xz-utils)
    FUZZ_PACKAGES=(clang libclang-rt-dev)
    FIGURE_PACKAGES=(python3-matplotlib)
    DEB_PACKAGES=(build-essential debhelper)
    AARCH64_PACKAGES=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# quietly COMMAND...: shows the command's output only if it fails. A shell function keeps `set -e`
# unless the caller tests the result.
quietly() {
    local - log status
    log=$(mktemp)
    set +e
    (
        set -e
        "$@"
    ) >"$log" 2>&1 </dev/null
    status=$?
    if [ "$status" != 0 ]; then
        cat "$log" >&2
        echo "${0##*/}: failed with status $status: $*" >&2
    fi
    rm -f "$log"
    return "$status"
}

# build_once PATH WHAT COMMAND...: runs the command, which creates PATH last, unless PATH exists.
# Concurrent callers wait for the first.
build_once() {
    mkdir -p "$(dirname "$1")"
    (
        flock 9
        if [ ! -e "$1" ]; then
            echo "${0##*/}: $2 (only this once)" >&2
            quietly "${@:3}"
        fi
    ) 9>"$1.lock"
}

# private_apt DIR apt-get|apt-cache ARGUMENT...: apt with its lists in DIR, which needs no root.
private_apt() {
    local state
    state=$(realpath -m "$1")
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
    "$2" -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" \
        -o "APT::Sandbox::User=$(id -un)" "${@:3}"
}

is_debian() {
    command -v dpkg-query >/dev/null && command -v apt-get >/dev/null
}

# sign_of PACKAGE: the program or header by which another system shows that it has what the Debian
# package holds. It prints nothing for a package that comes with another one of its list.
sign_of() {
    case $1 in
    libc6-dev) echo stdio.h ;;
    libtool) echo libtoolize ;;
    openmpi-bin) echo mpirun ;;
    libopenmpi-dev) echo mpicc ;;
    libhwloc-dev) echo hwloc.h ;;
    libevent-dev) echo event.h ;;
    libibverbs-dev) echo infiniband/verbs.h ;;
    librdmacm-dev) echo rdma/rdma_cma.h ;;
    libcmocka-dev) echo cmocka.h ;;
    iproute2) echo ip ;;
    nftables) echo nft ;;
    util-linux) echo unshare ;;
    qemu-system-x86) echo qemu-system-x86_64 ;;
    qemu-user) echo qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) echo aarch64-linux-gnu-gcc ;;
    kmod) echo modprobe ;;
    xz-utils) echo xz ;;
    python3-matplotlib) echo matplotlib ;;
    lib* | ibverbs-providers | debian-archive-keyring | uidmap) ;;
    *) echo "$1" ;;
    esac
}

# lacking PACKAGE...: off Debian, prints on one line the signs of those that are not installed.
# Headers are sought with mpicc, which knows the folders of its own Open MPI's libraries.
lacking() {
    local package sign compiler PATH=$PATH:/usr/sbin:/sbin
    ! is_debian || return 0
    compiler=$(command -v mpicc || echo cc)
    for package in "$@"; do
        sign=$(sign_of "$package")
        case $sign in
        '') ;;
        *.h) "$compiler" -E -include "$sign" -x c /dev/null ;;
        matplotlib) python_with "$sign" ;;
        *) command -v "$sign" ;;
        esac &>/dev/null || echo "$sign"
    done | paste -s -d ' '
}

# Prints why tests/rig/guest cannot run on this machine, or nothing.
why_no_guest() {
    if [ "$(uname -m)" != x86_64 ]; then
        echo "the guest needs an x86_64 machine"
    elif ! is_debian; then
        echo "the guest needs Debian, whose kernel it downloads"
    fi
}

# install_packages PACKAGE...: installs those that are missing. Nothing else here uses sudo. Off
# Debian it only names them, since much works without some.
install_packages() {
    local package absent missing=() as_root=()
    if ! is_debian; then
        absent=$(lacking "$@")
        [ -z "$absent" ] ||
            echo "${0##*/}: nothing is installed off Debian; going on without: $absent" >&2
        return 0
    fi
    for package in "$@"; do
        if [[ $(dpkg-query --show -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i* ]]; then
            missing+=("$package")
        fi
    done
    [ "${#missing[@]}" != 0 ] || return 0

    echo "${0##*/}: installing ${missing[*]}" >&2
    if [ "$EUID" != 0 ]; then
        as_root=(sudo)
        sudo true || die "ask an administrator to run: apt-get install ${missing[*]}"
    fi
    # An unrelated source may be down; if it matters, the installation says so.
    "${as_root[@]}" apt-get update >/dev/null || true
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_build_packages() {
    install_packages "${BUILD_PACKAGES[@]}"
}

# python_with MODULE: prints a Python that can import it. Debian's packages serve only Debian's
# Python, which another on the PATH may hide.
python_with() {
    local python
    for python in /usr/bin/python3 python3; do
        if "$python" -c "import $1" &>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# Runs autogen.pl if its output is missing or out of date.
generate_configure() {
    local input
    for input in "$RDMUD_ROOT"/{configure.ac,Makefile.am,product.mk,m4/*.m4,*/Makefile.mk,tests/*/Makefile.mk}; do
        if [ ! -x "$RDMUD_ROOT/configure" ] || [ "$input" -nt "$RDMUD_ROOT/Makefile.in" ]; then
            quietly "$RDMUD_ROOT/autogen.pl"
            return
        fi
    done
}

# configure_build DIR [CONFIGURE_ARGUMENT...]: configures again only when the arguments change;
# make looks after everything else. OMPI_SOURCE, if set, becomes --with-ompi-source.
configure_build() {
    local dir=$1
    shift
    local arguments=("--prefix=$dir/stage" "--with-component-dir=$dir/stage/components" "$@")
    [ -z "${OMPI_SOURCE-}" ] || arguments+=("--with-ompi-source=$(realpath "$OMPI_SOURCE")")
    generate_configure || return
    if [ -f "$dir/Makefile" ] && [ "$(cat "$dir/arguments" 2>/dev/null)" = "${arguments[*]}" ]; then
        return 0
    fi
    mkdir -p "$dir"
    rm -f "$dir/arguments"
    quietly env -C "$dir" "$RDMUD_ROOT/configure" "${arguments[@]}" || return
    quietly make -C "$dir" clean || return # Objects do not depend on the compiler's flags.
    echo "${arguments[*]}" >"$dir/arguments"
}

# make_tarball FILE [CONFIGURE_ARGUMENT...]
make_tarball() {
    local dir=$RDMUD_ROOT/build/dist
    configure_build "$dir" "${@:2}" || return
    quietly make -C "$dir" dist || return
    mv "$dir"/rdmud-*.tar.gz "$1"
}

ompi_major() {
    mpicc --showme:version 2>&1 | sed -n 's/.*Open MPI \([0-9]*\).*/\1/p'
}

# use_staged DIR: lets mpirun and ompi_info load the components that build_staged put in DIR.
use_staged() {
    export OMPI_MCA_mca_base_component_path=$1/stage/components:SYSTEM_DEFAULT
    # Open MPI 5 hands that path on to PMIx, which complains of it, unless PMIx has one of its own.
    if [ "$(ompi_major)" != 4 ]; then
        PMIX_MCA_mca_base_component_path=$(pkg-config --variable=libdir pmix)/pmix
        export PMIX_MCA_mca_base_component_path
    fi
    if [ "$EUID" = 0 ]; then
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    fi
}

# build_product DIR [CONFIGURE_ARGUMENT...]: builds rdmud in DIR, installs it into DIR/stage and
# calls use_staged.
build_product() {
    local dir
    dir=$(realpath -m "$1")
    configure_build "$dir" "${@:2}" || return
    quietly make -C "$dir" -j "$(nproc)" all || return
    quietly make -C "$dir" install || return
    use_staged "$dir"
}

# build_staged DIR [CONFIGURE_ARGUMENT...]: the same, and then the test programs.
build_staged() {
    build_product "$@" || return
    quietly make -C "$1" -j "$(nproc)" test-programs
}
