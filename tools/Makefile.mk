# The programs do not load librdmud; they are built from its links and its parameters.
bin_PROGRAMS = tools/rdmud-info tools/rdmud-check
dist_man1_MANS = tools/rdmud-info.1 tools/rdmud-check.1

noinst_LTLIBRARIES += libtools.la
libtools_la_SOURCES = \
    common_rdmud/ompi/param.c common_rdmud/ompi/params.c common_rdmud/ompi/typos.c \
    tools/advice.c tools/advice.h \
    tools/check.h tools/check_faults.c tools/check_matrix.c \
    tools/cluster.c tools/cluster.h \
    tools/program.c tools/program.h \
    tools/prose.c tools/prose.h \
    tools/settings.c tools/settings.h \
    tools/survey.c tools/survey.h \
    tools/verdict.c tools/verdict.h
libtools_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
libtools_la_LIBADD = liblink.la $(OMPI_LIBS)

tools_rdmud_info_SOURCES = tools/info.c tools/info.h tools/info_json.c tools/info_text.c
tools_rdmud_info_LDADD = libtools.la

tools_rdmud_check_SOURCES = \
    common_rdmud/ompi/compat.c \
    tools/check.c \
    tools/prober.c tools/prober.h \
    tools/team.c tools/team.h \
    tools/trial.c tools/trial.h
tools_rdmud_check_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
tools_rdmud_check_LDADD = libtools.la
