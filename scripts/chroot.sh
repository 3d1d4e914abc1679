# shellcheck shell=bash
# Debian systems in a folder, for scripts that have sourced lib.sh.

PATH=$PATH:/usr/sbin:/sbin
CHROOT_OMPI_SOURCE=/usr/src/openmpi

# debian_archive SCRATCH: the address from which this machine gets Debian's main archive.
debian_archive() {
    private_apt "$1" apt-get update >&2 || true # An unrelated source may be down.
    # shellcheck disable=SC2016 # The format is apt's.
    private_apt "$1" apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
    rm -r "$1"
}

# create_root ROOT RELEASE PACKAGE...: the word openmpi-source among them stands for that source,
# unpacked in CHROOT_OMPI_SOURCE.
# The tree passes through tar so that all of it belongs to the caller, who can then delete it.
create_root() {
    local root=$1 release=$2 package packages=() archive options=() setting
    for package in "${@:3}"; do
        if [ "$package" = openmpi-source ]; then
            # shellcheck disable=SC2016 # mmdebstrap expands the hook.
            options+=(--customize-hook='cd "$1/usr/src" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get source --download-only openmpi')
        else
            packages+=("$package")
        fi
    done
    archive=$(debian_archive "$root.apt")
    [ -n "$archive" ] || die "none of this machine's apt sources is Debian's archive"
    while read -r setting; do # The archive is reached as this machine's apt reaches it.
        options+=("--aptopt=$setting")
    done < <(apt-config dump Acquire::{http,https,Retries,Check-Date,Check-Valid-Until} | grep -v '"";$')

    rm -rf "$root.partial"
    mkdir "$root.partial"
    mmdebstrap --variant=essential --format=tar --include="${packages[*]}" "${options[@]}" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$release" - "deb $archive $release main" "deb-src $archive $release main" |
        tar --extract --no-same-owner --exclude='./dev/*' --directory "$root.partial"
    if [[ " $* " == *' openmpi-source '* ]]; then
        mkdir "$root.partial$CHROOT_OMPI_SOURCE"
        tar --extract --no-same-owner --strip-components=1 --directory "$root.partial$CHROOT_OMPI_SOURCE" \
            --file "$root.partial"/usr/src/openmpi_*.orig.tar.?z
    fi
    mv "$root.partial" "$root"
}

# enter_root ROOT COMMAND...: becomes the command, which sees the checkout at its usual path.
# The caller is in a mount namespace of its own, so nothing needs unmounting.
enter_root() {
    local root=$1 shared folder=$RDMUD_ROOT
    [[ $PWD != "$RDMUD_ROOT"/* ]] || folder=$PWD
    mount --bind "$root" "$root" # The rigs need / to be a mount point.
    mount -t tmpfs tmp "$root/tmp"
    for shared in "$RDMUD_ROOT" /dev /proc /sys; do
        mkdir -p "$root$shared"
        mount --rbind "$shared" "$root$shared"
    done
    # Within a plain chroot, the kernel gives nobody a user namespace.
    cd "$root" || return
    mount --no-mtab --move . /
    exec chroot . env --chdir="$folder" --unset=TMPDIR HOME=/root LC_ALL=C.UTF-8 \
        PATH=/usr/local/bin:/usr/sbin:/usr/bin "${@:2}"
}
