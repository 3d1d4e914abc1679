/* Settings that were meant for rdmud but name none of its parameters. Open MPI ignores them. */
#ifndef RDMUD_TYPOS_H
#define RDMUD_TYPOS_H

#include <stdbool.h>

enum {
    RDMUD_TYPO_NAME_SIZE = 128,
};

/* Whether a setting's name looks like one of rdmud's and is not. `likely` is then the name that
 * was probably meant, or empty. It knows both components' names, whichever is loaded. */
bool rdmud_is_typo(const char *name, char likely[RDMUD_TYPO_NAME_SIZE]);

/* Lines that name each typo in the parameter files and the environment, where it is and what was
 * probably meant; or NULL if there is none. The caller frees them. */
char *rdmud_typos_describe(void);

#endif
