#include "link/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void print_at(char *text, size_t offset,
                                                           const char *format, va_list arguments)
{
    static const char cut[] = "...";
    int length = vsnprintf(text + offset, RDMUD_TEXT_SIZE - offset, format, arguments);
    if (length > 0 && offset + (size_t) length >= RDMUD_TEXT_SIZE) {
        memcpy(text + RDMUD_TEXT_SIZE - sizeof(cut), cut, sizeof(cut));
    }
}

void rdmud_text_set(char text[RDMUD_TEXT_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_at(text, 0, format, arguments);
    va_end(arguments);
}

void rdmud_text_append(char text[RDMUD_TEXT_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_at(text, strlen(text), format, arguments);
    va_end(arguments);
}
