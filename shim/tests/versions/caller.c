// Calls FUNCTION with a zeroed buffer, and prints the status and the number of bytes that it wrote.
// With an argument it opens that file, and otherwise it is linked against the library.
#include <dlfcn.h>
#include <stdio.h>

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)
int FUNCTION(void *, void *) __attribute__((weak));

int main(int count, char **arguments) {
    static char output[4096];
    int (*function)(void *, void *) = count > 1 ? dlsym(dlopen(arguments[1], RTLD_NOW), NAME_OF(FUNCTION)) : FUNCTION;
    int status = function(output, NULL), written_count = 0;
    for (size_t index = 0; index < sizeof output; index++) written_count += output[index] != 0;
    printf("status %d, %d bytes written\n", status, written_count);
}
