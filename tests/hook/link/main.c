/* Calls probe(): the linked one, or that of the plug-in which the argument names. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int probe(void) __attribute__((weak));

int main(int argc, char **argv) {
    alarm(100);
    if (argc < 2)
        return probe();
    void *plugin = dlopen(argv[1], RTLD_NOW | (argc > 2 ? RTLD_GLOBAL : RTLD_LOCAL));
    if (!plugin) {
        (void)fprintf(stderr, "%s\n", dlerror());
        puts("not loaded");
        return 0;
    }
    return ((int (*)(void))dlsym(plugin, "probe"))();
}
