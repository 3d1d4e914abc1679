/* What the verbs links choose when a setting is `auto`, on a model of hardware. */
#include "tests/link/support.h"

#include "link/rc.h"
#include "tests/link/model/verbs.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns the class that a link's address handles carry, which it must also describe. */
static int class_with(int setting)
{
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.traffic_class = setting;
    pair_t pair = start_pair(RDMUD_PORT_VERBS, settings, settings);
    assert_int_equal(model.last_path.grh.traffic_class, described(pair.sender, "traffic_class"));
    close_pair(&pair);
    return model.last_path.grh.traffic_class;
}

static void be_roce(void)
{
    model.port.link_layer = IBV_LINK_LAYER_ETHERNET;
    model.gid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 10, 78, 0, 1}};
    model.port.lid = model.port.lmc = 0;
}

static void traffic_class__is_the_usual_one_only_on_roce(void **state)
{
    (void) state;
    assert_int_equal(0, class_with(RDMUD_AUTO));
    assert_int_equal(32, class_with(32));
    be_roce();
    assert_int_equal(106, class_with(RDMUD_AUTO));
    assert_int_equal(0, class_with(0));
    assert_int_equal(255, class_with(255));
}

static void traffic_class__follows_the_ports_own_setting(void **state)
{
    (void) state;
    static const struct {
        const char *text;
        int chosen;
    } cases[] = {
        {"Global tclass=162\n", 162},
        {"Global tclass=0\n", 0},
        {"", 106},
        {"Global tclass=-1\n", 106},
        {"Global tclass=256\n", 106},
        {"Global tclass=\n", 106},
        {"tclass=16,src_ip=10.0.0.1\n", 106},
    };
    char folder[] = "/tmp/rdmud-sysfs-XXXXXX";
    char paths[3][PATH_MAX];
    model.sysfs = mkdtemp(folder);
    snprintf(paths[0], PATH_MAX, "%s/tc", folder);
    snprintf(paths[1], PATH_MAX, "%s/tc/2", folder);
    snprintf(paths[2], PATH_MAX, "%s/tc/2/traffic_class", folder);
    assert_int_equal(0, mkdir(paths[0], S_IRWXU) | mkdir(paths[1], S_IRWXU));
    be_roce();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        FILE *file = fopen(paths[2], "we");
        fputs(cases[i].text, file);
        fclose(file);
        assert_int_equal(cases[i].chosen, class_with(RDMUD_AUTO));
        assert_int_equal(8, class_with(8));
    }
    assert_int_equal(0, remove(paths[2]) || remove(paths[1]) || remove(paths[0]) || remove(folder));
}

static bool is_relaxed(void)
{
    return 0 != (model.last_rights & IBV_ACCESS_RELAXED_ORDERING);
}

static bool pins_relaxed(rdmud_link_t *link, unsigned access)
{
    static char bytes[64];
    rdmud_pin_t pin;
    assert_int_equal(0, link->ops->pin(link, bytes, sizeof(bytes), access, &pin));
    link->ops->unpin(link, &pin);
    return is_relaxed();
}

/* The model ends the case if the mailboxes of connections are relaxed. */
static void relaxed_ordering__spares_what_peers_write(void **state)
{
    (void) state;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 2;
    settings.rc_mode = RDMUD_RC_MODE_WRITE;
    for (int on = 0; on <= 1; on++) {
        settings.relaxed_ordering = on;
        rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
        assert_int_equal(on, is_relaxed()); /* the link's own buffers */
        assert_int_equal(on, described(link, "relaxed_ordering"));
        assert_int_equal(on, pins_relaxed(link, RDMUD_ACCESS_REMOTE_READ));
        assert_int_equal(on, pins_relaxed(link, RDMUD_ACCESS_LOCAL_WRITE));
        assert_false(pins_relaxed(link, RDMUD_ACCESS_REMOTE_READ | RDMUD_ACCESS_REMOTE_WRITE));
        rdmud_route_t route;
        rdmud_rc_token_t token;
        assert_int_equal(0, link->rc->ops->open(link->rc, NULL, &route, &token));
        link->ops->close(link);
    }
}

static void relaxed_ordering__is_automatic_only_on_amd(void **state)
{
    (void) state;
    bool is_amd = false;
#ifdef __x86_64__ /* an emulator of another processor shows its host's file */
    FILE *file = fopen("/proc/cpuinfo", "re");
    for (char line[RDMUD_TEXT_SIZE]; NULL != fgets(line, sizeof(line), file);) {
        is_amd |= NULL != strstr(line, "AuthenticAMD");
    }
    fclose(file);
#endif
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.relaxed_ordering = RDMUD_AUTO;
    rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
    assert_int_equal(is_amd, is_relaxed());
    link->ops->close(link);
}

static int core;

/* Stands in for the C library's. */
int sched_getcpu(void)
{
    return core;
}

static void comp_vector__follows_the_core(void **state)
{
    (void) state;
    static const int cases[][3] = {
        /* vectors, core, result */
        {8, 0, 0}, {8, 5, 5}, {8, 19, 3}, {1, 7, 0}, {8, -1, 0},
    };
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.rc_max = 2;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        model.comp_vectors = cases[i][0];
        core = cases[i][1];
        rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
        assert_int_equal(cases[i][2], model.last_comp_vector);
        assert_int_equal(cases[i][2], described(link, "comp_vector"));
        core++; /* connections are built on a thread of their own */
        model.last_comp_vector = -1;
        rdmud_route_t route;
        rdmud_rc_token_t token;
        assert_int_equal(0, link->rc->ops->open(link->rc, NULL, &route, &token));
        assert_int_equal(cases[i][2], model.last_comp_vector);
        link->ops->close(link);
    }
}

static void start__does_without_a_vector_or_an_order_that_is_refused(void **state)
{
    (void) state;
    model.comp_vectors = 8;
    model.refuses_further_vectors = model.refuses_relaxed_ordering = true;
    core = 5;
    rdmud_link_settings_t settings = default_settings(NULL);
    settings.relaxed_ordering = 1;
    rdmud_link_t *link = start_link(RDMUD_PORT_VERBS, &settings);
    assert_int_equal(0, model.last_comp_vector);
    assert_false(pins_relaxed(link, RDMUD_ACCESS_REMOTE_READ));
    link->ops->close(link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(traffic_class__is_the_usual_one_only_on_roce),
        MODEL_TEST(traffic_class__follows_the_ports_own_setting),
        MODEL_TEST(relaxed_ordering__spares_what_peers_write),
        MODEL_TEST(relaxed_ordering__is_automatic_only_on_amd),
        MODEL_TEST(comp_vector__follows_the_core),
        MODEL_TEST(start__does_without_a_vector_or_an_order_that_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
