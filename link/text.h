/* Messages for people, in buffers of RDMUD_TEXT_SIZE bytes. One that does not fit ends in "...". */
#ifndef RDMUD_TEXT_H
#define RDMUD_TEXT_H

#include "link/port.h"

__attribute__((format(printf, 2, 3))) void rdmud_text_set(char text[RDMUD_TEXT_SIZE],
                                                          const char *format, ...);

__attribute__((format(printf, 2, 3))) void rdmud_text_append(char text[RDMUD_TEXT_SIZE],
                                                             const char *format, ...);

#endif
