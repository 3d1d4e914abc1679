# shellcheck shell=bash
# shellcheck disable=SC2154 # published, scratch and self come from ./run.
# The tarball, the clone and the package. Each is installed as the README says.

# Optimising would take most of the time, and the package and the demo do it.
quick=CFLAGS=-O0

unpack_tarball() {
    mkdir rdmud
    tar --extract --no-same-owner --strip-components=1 --directory rdmud --file "$published/rdmud.tar.gz"
}

# system_files [FIND_TEST...]
system_files() {
    find /etc /home /opt /root /usr -xdev "$@" | sort
}

# install_and_remove COMMAND...: installs from the configured folder rdmud, runs the command while
# that folder is out of reach, and uninstalls.
install_and_remove() {
    expect_absent
    make -C rdmud
    system_files ! -type d >before 2>/dev/null || true # A user cannot read every folder.
    make -C rdmud install
    mv rdmud elsewhere
    "$@"
    mv elsewhere rdmud
    make -C rdmud uninstall
    system_files ! -type d >after 2>/dev/null || true
    diff before after || fail "make uninstall did not restore the system"
    expect_absent
}

check_distcheck() {
    unpack_tarball
    env -C rdmud ./configure
    make -C rdmud distcheck DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O1
    expect_absent
}

check_tarball() {
    rm /usr/bin/{aclocal,auto{conf,header,m4te,make,reconf},libtoolize}* # It must not need them.
    unpack_tarball
    env -C rdmud ./configure "$quick"
    install_and_remove run_jobs
}

check_clone() {
    git clone "file://$published/rdmud.git" rdmud
    rdmud/autogen.pl
    env -C rdmud ./configure "$quick"
    install_and_remove run_jobs
    [ -z "$(git -C rdmud status --porcelain | tee /dev/stderr)" ] || fail "git does not ignore the build"
}

# as_new_user COMMAND...
as_new_user() {
    local folder=$RDMUD_ROOT
    useradd --create-home user
    # These folders only lead to the mount of the checkout; they are the throwaway system's.
    while folder=${folder%/*} && [ -n "$folder" ]; do
        chmod a+rx "$folder"
    done
    setpriv --reuid=user --regid=user --init-groups --reset-env env -C /home/user "$@"
}

check_home() {
    if [ "$EUID" = 0 ]; then
        as_new_user "$self" "$published" home
        return
    fi
    PATH=$HOME/.local/bin:$PATH
    unpack_tarball
    env -C rdmud ./configure "$quick" --prefix="$HOME/.local" \
        --with-component-dir="$HOME/.openmpi/components"
    install_and_remove run_jobs
}

check_deb() {
    expect_absent
    unpack_tarball
    rdmud/scripts/build-deb
    mv rdmud/build/rdmud_*.deb .
    rm -r rdmud
    dpkg-deb --info rdmud_*.deb
    dpkg-deb --contents rdmud_*.deb
    system_files >before
    dpkg --install rdmud_"$(released_version)"_*.deb
    run_jobs
    dpkg --remove rdmud
    system_files | diff before - || fail "removing the package did not restore the system"
    ! dpkg-query --show rdmud || fail "dpkg still knows the package"
    expect_absent
}

# build_without LINKS LIBRARY...: Debian's Open MPI depends on their -dev packages, hence the force.
build_without() {
    local library
    for library in "${@:2}"; do
        dpkg --remove --force-depends "$library-dev"
    done
    unpack_tarball
    env -C rdmud ./configure "$quick" --enable-werror 2>warnings
    grep -F "${*: -1}-dev" warnings || fail "configure did not name the missing package"
    install_and_remove run_jobs "$1"
}

check_no_rdmacm() {
    build_without 'verbs, udp, shm' librdmacm
}

check_no_verbs() {
    build_without 'udp, shm' librdmacm libibverbs
}

run_ompi6_jobs() {
    # Debian's 6.0.0rc2 has complaints of its own, about osc/ucx and a parameter of PMIx.
    export OMPI_MCA_osc=^ucx
    # shellcheck disable=SC2317 # job_succeeds calls it.
    expect_silence() {
        ! grep -v '^rdmud: rank=' "$output" | grep rdmud || fail "rdmud complained"
    }
    run_jobs
    job_succeeds "${ship_mtl[@]}" buffered-restarts
    job_succeeds "${ship_mtl[@]}" threads --effort=3
    job_repairs_loss "${ship_btl[@]}" both-ways --max-size=1048576 --effort=3 LOSS=50 OFFLOAD=off
}

check_ompi6() {
    ompi_info --version | grep 'v6\.' || fail "this is not Open MPI 6"
    unpack_tarball
    env -C rdmud ./configure "$quick" --enable-werror "--with-ompi-source=$CHROOT_OMPI_SOURCE"
    ship_cases+=(modes probes cancel truncation communicators unexpected atomics passive-target)
    install_and_remove run_ompi6_jobs
}

check_demo() {
    # `true` is how the script asks for the password early, and `env` how it passes a variable.
    echo 'user ALL=(root) NOPASSWD: /usr/bin/true, /usr/bin/apt-get *,' \
        '/usr/bin/env DEBIAN_FRONTEND\=noninteractive apt-get *' >/etc/sudoers.d/user
    git config --system safe.directory '*'
    # shellcheck disable=SC2016 # The user's shell expands it.
    as_new_user sh -c 'git clone "$0" rdmud && rdmud/scripts/demo' "file://$published/rdmud.git" | tee shown
    grep -q 'between two network namespaces' shown || fail "the demo fell back to loopback"
    grep -q 'used the link: udp' shown || fail "the demo does not name its link"
    grep -Eq '^ *4 MiB( +[0-9.]+x?){6}$' shown || fail "the table is not complete"
}
