/* Text for a terminal. */
#ifndef RDMUD_TOOLS_PROSE_H
#define RDMUD_TOOLS_PROSE_H

/* Prints `lead` and then `text`, broken at spaces, with later lines indented past the lead. */
void rdmud_print_wrapped(const char *lead, const char *text);

#endif
