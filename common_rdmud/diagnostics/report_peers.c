#include "common_rdmud/diagnostics/report_peers.h"

#include "common_rdmud/diagnostics/messages.h"
#include "common_rdmud/ompi/directory.h"
#include "common_rdmud/runtime/transport.h"
#include "core/engine.h"
#include "link/port.h"

#include <stdio.h>

enum {
    MOST_ODD_PEERS = 32 /* that get a line */
};

static bool are_alike(const rdmud_peer_view_t *a, const rdmud_peer_view_t *b)
{
    return a->way.link == b->way.link && a->way.mtu == b->way.mtu && a->rails == b->rails
           && a->has_used_rc == b->has_used_rc;
}

/* Advances `*peer` to the next one that carried traffic. */
static bool next_view(const rdmud_engine_t *engine, const rdmud_peer_t **peer,
                      rdmud_peer_view_t *view)
{
    while (NULL != (*peer = rdmud_engine_next_peer(engine, *peer))) {
        *view = rdmud_peer_view(engine, *peer);
        if (view->has_carried) {
            return true;
        }
    }
    return false;
}

/* Finds the view that most peers share, if there is a majority, by the Boyer-Moore vote. Returns
 * false if there is no peer. */
static bool find_usual(const rdmud_engine_t *engine, rdmud_peer_view_t *usual)
{
    const rdmud_peer_t *peer = NULL;
    unsigned lead = 0;
    bool is_found = false;
    for (rdmud_peer_view_t view; next_view(engine, &peer, &view); is_found = true) {
        if (0 == lead) {
            *usual = view;
        }
        lead += are_alike(usual, &view) ? 1 : -1;
    }
    return is_found;
}

static void describe(const rdmud_peer_view_t *view, char text[2 * RDMUD_TEXT_SIZE])
{
    const rdmud_port_t *port = rdmud_port_of(&rdmud_main_context()->open, view->way.link);
    char address[RDMUD_TEXT_SIZE];
    rdmud_address_print(&view->way.link->address, address);
    (void) snprintf(text, 2 * RDMUD_TEXT_SIZE,
                    "link=%s port=%s mtu=%u rails=%d rc=%s address=\"%s\"",
                    rdmud_port_kind_name(port->kind), port->name, view->way.mtu, view->rails,
                    view->has_used_rc ? "yes" : "no", address);
}

static const char *reason_for(const rdmud_peer_view_t *view, const rdmud_peer_view_t *usual)
{
    if (RDMUD_UNKNOWN_PATH == view->way.path) {
        return "it only sent, and was answered the way its packets came";
    }
    if (0 != view->way.path) {
        return "a better path did not answer";
    }
    if (view->way.link != usual->way.link) {
        return "its ports match this one best";
    }
    if (view->way.mtu != usual->way.mtu) {
        return "its port or its path has another MTU";
    }
    if (view->has_used_rc != usual->has_used_rc) {
        return view->has_used_rc ? "it was busy enough to earn a connection"
                                 : "it earned no connection, or there was no place for one";
    }
    return "large messages to it found another number of rails";
}

void rdmud_report_peers(void)
{
    const rdmud_engine_t *engine = rdmud_main_context()->engine;
    rdmud_peer_view_t usual;
    if (NULL == engine || !find_usual(engine, &usual)) {
        return;
    }
    char text[2 * RDMUD_TEXT_SIZE];
    unsigned alike = 0;
    unsigned odd = 0;
    const rdmud_peer_t *peer = NULL;
    for (rdmud_peer_view_t view; next_view(engine, &peer, &view);) {
        if (are_alike(&view, &usual)) {
            alike++;
        } else if (odd++ < MOST_ODD_PEERS) {
            describe(&view, text);
            rdmud_print_line("rdmud-peer: rank=%u peer=%u %s reason=\"%s\"", OPAL_PROC_MY_NAME.vpid,
                             (uint32_t) view.name, text, reason_for(&view, &usual));
        }
    }
    describe(&usual, text);
    rdmud_print_line("rdmud-peers: rank=%u usual=%u odd=%u %s", OPAL_PROC_MY_NAME.vpid, alike, odd,
                     text);
}
