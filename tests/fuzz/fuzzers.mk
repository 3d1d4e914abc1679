# Read by GNU make after a build's own Makefile, whose variables and library it uses; see ./run.
# A fuzzer holds the parsers that it tests, instrumented, and takes the rest from librdmud.

fuzz_cc = clang
fuzz_cflags = -std=gnu11 -O1 -gline-tables-only -fno-omit-frame-pointer -Wall -Wextra \
    -fsanitize=address,undefined -fno-sanitize-recover=all -D__SANITIZE_ADDRESS__ \
    $(DEFS) -I. $(AM_CPPFLAGS) $(OMPI_CPPFLAGS) $(CPPFLAGS) $(CMOCKA_CFLAGS) $(FUZZ_FLAGS)
fuzz_objects = $(patsubst %.c,$(FUZZ_DIR)/%.o,$(filter %.c,$1))

# The linker's --wrap would also hand libFuzzer's own allocations to tests/sim/heap.c.
allocators = malloc calloc realloc aligned_alloc free
$(FUZZ_DIR)/core/%.o: fuzz_cflags += $(foreach f,$(allocators),-D$f=__wrap_$f)
$(FUZZ_DIR)/tests/sim/heap.o: fuzz_cflags += $(foreach f,$(allocators),-D__real_$f=$f)
mtl_stand_ins = -Dmalloc=listed_malloc -Dfree=listed_free -Dclock_gettime=stopped_clock
$(FUZZ_DIR)/mtl_rdmud/mtl_%.o: fuzz_cflags += $(mtl_stand_ins)
$(FUZZ_DIR)/workarounds/mtl/%.o: fuzz_cflags += $(mtl_stand_ins)
$(FUZZ_DIR)/link/verbs/rc/resources.o: fuzz_cflags += -Dgetrandom=counted_random
$(FUZZ_DIR)/link/verbs/rc/cm_iwarp.o: fuzz_cflags += -Dibv_modify_qp=modify_iwarp_qp

# Only the product's branches guide the search.
fuzz_coverage = -fsanitize=fuzzer-no-link
$(FUZZ_DIR)/tests/%.o: fuzz_coverage =
$(FUZZ_DIR)/tests/sim/%.o: fuzz_coverage = -fno-sanitize=undefined
# The ring's reader is inline.
$(FUZZ_DIR)/tests/fuzz/links_ring.o: fuzz_coverage = -fsanitize=fuzzer-no-link
# A packet's fields are forged from the live state, so tracing comparisons would only cost time.
$(FUZZ_DIR)/core/%.o: fuzz_coverage += -fno-sanitize-coverage=trace-cmp
# An empty message may lie at NULL, to which the MTL adds 0.
$(FUZZ_DIR)/mtl_rdmud/%.o: fuzz_coverage += -fno-sanitize=pointer-overflow
$(FUZZ_DIR)/workarounds/mtl/%.o: fuzz_coverage += -fno-sanitize=pointer-overflow

$(FUZZ_DIR)/%.o: $(top_srcdir)/%.c $(top_srcdir)/tests/fuzz/fuzzers.mk
	@mkdir -p $(@D)
	$(fuzz_cc) $(fuzz_cflags) $(fuzz_coverage) -MMD -MP -c $< -o $@

simulated = $(call fuzz_objects,$(core_sources) $(tests_sim_libsim_la_SOURCES))
$(FUZZ_DIR)/packets: $(simulated) $(call fuzz_objects,tests/fuzz/forgery.c)
$(FUZZ_DIR)/records: $(simulated) $(call fuzz_objects,tests/fuzz/messages.c tests/fuzz/void.c \
    common_rdmud/ompi/directory.c link/address.c link/discovery/pairing.c link/shm/shm.c link/text.c)
$(FUZZ_DIR)/parameters: $(call fuzz_objects,tests/fuzz/messages.c common_rdmud/ompi/param.c \
    common_rdmud/ompi/selection.c common_rdmud/ompi/typos.c link/address.c link/discovery/port_list.c link/text.c)
$(FUZZ_DIR)/mtl: $(call fuzz_objects,tests/fuzz/messages.c tests/fuzz/void.c \
    tests/fuzz/mtl_neighbour.c $(libmatch_la_SOURCES) $(filter-out %_component.c,$(mca_mtl_rdmud_la_SOURCES)))
$(FUZZ_DIR)/links: $(call fuzz_objects,$(patsubst %,tests/fuzz/links_%.c,offer calls ring) \
    $(rc_test_support) $(verbs_model) $(tests_link_libmodel_la_SOURCES) $(liblink_la_SOURCES))
$(FUZZ_DIR)/probes: $(call fuzz_objects,tests/fuzz/void.c tools/cluster.c tools/program.c \
    tools/settings.c tools/prober.c)

fuzzers = $(addprefix $(FUZZ_DIR)/,packets records parameters mtl links probes)
$(fuzzers): %: $(FUZZ_DIR)/tests/fuzz/fuzz.o librdmud.la
$(fuzzers): $(FUZZ_DIR)/%: $(FUZZ_DIR)/tests/fuzz/%.o
	$(fuzz_cc) -fsanitize=fuzzer,address,undefined $(FUZZ_FLAGS) -no-pie $(filter %.o,$^) -o $@ \
	    -L.libs $(LDFLAGS) -Wl,--as-needed -lrdmud $(OMPI_LIBS) $(CMOCKA_LIBS) $(liblink_la_LIBADD) -lm

-include $(wildcard $(addprefix $(FUZZ_DIR)/,*/*.d */*/*.d */*/*/*.d */*/*/*/*.d))
