#include "tools/prose.h"

#include <stdio.h>
#include <string.h>

enum {
    WIDTH = 100
};

void rdmud_print_wrapped(const char *lead, const char *text)
{
    int indent = printf("%s", lead);
    int column = indent;
    for (text += strspn(text, " "); '\0' != *text; text += strspn(text, " ")) {
        int length = (int) strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH) {
            printf("\n%*s", indent, "");
            column = indent;
        }
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    printf("\n");
}
