# The RPM of rdmud, for the distribution's Open MPI. README.md in this folder tells how to use it.
%{!?ompi_version: %global ompi_version %(rpm --query --queryformat '%%{VERSION}' openmpi)}
%{!?ompi_bindir: %global ompi_bindir %{_libdir}/openmpi/bin}

# The library is private to the components, which find it and Open MPI's libraries by run paths.
%global __brp_check_rpaths %{nil}
%global __provides_exclude ^(librdmud|mca_)
%global __requires_exclude ^(librdmud|libmpi|libopen-)

Name:           rdmud
Version:        0.2.0
Release:        1%{?dist}
Summary:        Network transport for Open MPI over RDMA adapters or UDP
License:        BSD-3-Clause
Source0:        rdmud-%{version}.tar.gz
Source1:        openmpi-%{ompi_version}.tar.bz2

BuildRequires:  gcc make perl-interpreter pkgconfig bzip2
BuildRequires:  openmpi-devel hwloc-devel libevent-devel pmix-devel rdma-core-devel
# rdmud uses Open MPI's internals, so the package fits only the release that it was built for.
Requires:       openmpi%{?_isa} = %{ompi_version}

%description
rdmud is a BTL and an MTL over one core. It carries MPI on any RDMA adapter
through libibverbs, and on UDP where there is none. The package also holds
rdmud-info, rdmud-check and rdmud-selftest.

%prep
%setup -q -a 1

%build
%configure MPICC=%{ompi_bindir}/mpicc --with-ompi-source=openmpi-%{ompi_version} \
    --libdir=%{_libdir}/rdmud --with-verbs --with-rdmacm
%make_build

%install
%make_install
find %{buildroot} \( -name '*.la' -o -name librdmud.so \) -delete
# The components go into Open MPI's own folder, wherever that is.
find %{buildroot} \( -name 'mca_*_rdmud.so' -o -name help-rdmud.txt \) -printf '/%%P\n' >components

%files -f components
%license LICENSE
%doc README.md docs
%{_bindir}/rdmud-*
%{_libdir}/rdmud
%{_libexecdir}/rdmud
%{_mandir}/man1/rdmud-*.1*
