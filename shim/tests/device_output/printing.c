// With -DLIBRARY, a libcuda that prints as the real one does. Otherwise, a program that prints in the same way.
// Each reports on stderr what vfprintf returned, and how many bytes reached stdout, which must be a file.
#include <stdarg.h>
#include <stdio.h>

static int print(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vfprintf(stream, format, arguments);
    return va_end(arguments), length;
}

static void print_and_report(const char *origin) {
    long start = ftell(stdout);
    int length = print(stdout, "%s %d %g\n", origin, 5, 1.5);
    print(stderr, "%s: returned %d, wrote %ld\n", origin, length, ftell(stdout) - start);
}

#ifdef LIBRARY
int cuCtxSynchronize(void) { return print_and_report("device"), 0; }
#else
int cuCtxSynchronize(void);
int main(void) { return cuCtxSynchronize(), print_and_report("host"), 0; }
#endif
