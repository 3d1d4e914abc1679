/* What the links themselves read from a peer. The first byte chooses among the address that an
 * OFFER carries (links_offer.c), the calls that reach an iWARP port (links_calls.c), and the
 * headers in a shared-memory ring (links_ring.c). The first two run on the model of verbs, under
 * its rules. */
#include "tests/fuzz/links.h"

#include "tests/link/model/verbs.h"

#include <sys/types.h>

static uint32_t secrets;

/* In the place of getrandom, so that an input does the same each time. */
ssize_t counted_random(void *bytes, size_t size, unsigned flags)
{
    (void) flags;
    FUZZ_CHECK(sizeof(secrets) == size);
    secrets++;
    memcpy(bytes, &secrets, size);
    return (ssize_t) size;
}

void fuzz_one(fuzz_input_t *input)
{
    static void (*const parts[])(fuzz_input_t *) = {fuzz_offer, fuzz_calls, fuzz_ring};
    secrets = 0;
    model_reset();
    parts[fuzz_below(input, sizeof(parts) / sizeof(*parts))](input);
    model_check_nothing_is_left();
}

void fuzz_make_seeds(void)
{
    fuzz_add_random_seeds(200, 300);
}
