# rdmud-selftest starts two MPI programs of the tests and the benchmarks, which are installed for
# it. Open MPI's tree does not get those folders, so this file is no part of product.mk.
bin_SCRIPTS = tools/rdmud-selftest
pkglibexec_PROGRAMS = bench/microbench tests/mpi/cases
dist_man1_MANS += tools/rdmud-selftest.1
EXTRA_DIST += tools/rdmud-selftest.in
CLEANFILES += tools/rdmud-selftest

tools/rdmud-selftest: tools/rdmud-selftest.in Makefile
	$(AM_V_GEN)$(MKDIR_P) tools && \
	    sed -e 's|@bindir[@]|$(bindir)|' -e 's|@pkglibexecdir[@]|$(pkglibexecdir)|' \
	        -e "s|@mpidir[@]|$$(dirname '$(OMPI_INFO)')|" -e 's|@version[@]|$(RDMUD_VERSION)|' \
	        $(srcdir)/tools/rdmud-selftest.in >$@ && chmod +x $@
