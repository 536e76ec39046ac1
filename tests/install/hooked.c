/* Calls nothing of the library's, as a program does whose coroutines lie in a plug-in. Linked with
 * pkg-config's flags, it must have the hooks all the same, and offer them to other libraries. */
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    static const char *const names[] = {"read", "poll", "close", "nanosleep", "getaddrinfo"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    int lost = 0;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        if (dlsym(RTLD_DEFAULT, names[i]) == dlsym(libc, names[i]))
            lost += printf("%s is libc's\n", names[i]) > 0;
    }
    return lost;
}
