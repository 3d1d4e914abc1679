"""The Spack package of rdmud. README.md in this folder tells how to use it."""

import os

from spack.package import *
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Rdmud(AutotoolsPackage):
    """A network transport for Open MPI, over any RDMA adapter or over UDP."""

    url = f"file://{os.getcwd()}/rdmud-0.2.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")

    version("0.2.0")

    variant("verbs", default=True, description="Use RDMA adapters, and not only UDP")

    depends_on("c", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("openmpi@4.1:5.0 ~internal-hwloc ~internal-libevent")
    depends_on("hwloc@2")
    depends_on("libevent")
    depends_on("pmix", when="^openmpi@5: ~internal-pmix")
    depends_on("rdma-core@32:", when="+verbs")

    conflicts("^openmpi@:4 +cuda", msg="rdmud can recognise GPU buffers only with Open MPI 5")

    @property
    def component_dir(self):
        """Spack installs nothing into another package, so the components get their own folder."""
        return join_path(self.prefix.lib, "openmpi")

    @property
    def ompi_source(self):
        """The folder that holds Open MPI's source during the build."""
        return join_path(self.stage.path, "openmpi-source")

    @run_before("configure")
    def copy_ompi_source(self):
        """Spack's Open MPI has no developer headers, so configure takes them from its source."""
        openmpi = self.spec["openmpi"].package
        with openmpi.stage:
            openmpi.do_patch()
            install_tree(openmpi.stage.source_path, self.ompi_source)

    def configure_args(self):
        """Builds for the Open MPI of this spec."""
        verbs = "with" if self.spec.satisfies("+verbs") else "without"
        return [
            f"MPICC={self.spec['openmpi'].prefix.bin.mpicc}",
            f"--with-ompi-source={self.ompi_source}",
            f"--with-component-dir={self.component_dir}",
            f"--{verbs}-verbs",
            f"--{verbs}-rdmacm",
        ]

    def setup_run_environment(self, env):
        """Open MPI 5 passes its path on to PMIx, which complains unless it has one of its own."""
        env.set("OMPI_MCA_mca_base_component_path", f"{self.component_dir}:SYSTEM_DEFAULT")
        if self.spec.satisfies("^openmpi@5:"):
            owner = self.spec["pmix" if "pmix" in self.spec else "openmpi"]
            env.set("PMIX_MCA_mca_base_component_path", join_path(owner.prefix.lib, "pmix"))
