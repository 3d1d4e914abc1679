noinst_LTLIBRARIES += libmatch.la
libmatch_la_SOURCES = \
    mtl_rdmud/match.c mtl_rdmud/match.h \
    mtl_rdmud/match_index.c mtl_rdmud/match_index.h
