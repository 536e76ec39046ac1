#include "tests/diag/scene.h"

#include <dirent.h>
#include <sys/mman.h>

co_task_t *start_hog(co_pool_t *pool, int worker, const char *name, struct gate *gate) {
    *gate = (struct gate){0};
    co_spawn_opts_t opts = {.pool = pool, .env = co_pool_env(pool, worker), .name = name};
    co_task_t *task = spawn_with(opts, block_at_gate, gate);
    wait_until(gate->reached);
    return task;
}

void stop_hog(co_task_t *task, struct gate *gate) {
    gate->open = true;
    result_of(task);
}

const char *contents_of(int fd) {
    static char text[1 << 20];
    ssize_t size = pread(fd, text, sizeof text - 1, 0);
    require(size >= 0);
    text[size] = '\0';
    return text;
}

static const char *written(int fd, int result) {
    require(result == 0);
    const char *text = contents_of(fd);
    close(fd);
    return text;
}

const char *dump_text(void) {
    int fd = memfd_create("dump", MFD_CLOEXEC);
    return written(fd, co_dump(fd));
}

const char *metrics_text(co_pool_t *pool) {
    int fd = memfd_create("metrics", MFD_CLOEXEC);
    return written(fd, co_pool_metrics(pool, fd));
}

int count_in(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

bool paragraph_has(const char *text, const char *key, const char *const *parts) {
    const char *at = strstr(text, key);
    if (!at)
        return false;
    const char *end = strstr(at, "\n\n");
    while (at > text && strncmp(at, "\n\n", 2) != 0)
        at--;
    for (; *parts; at += strlen(*parts++))
        if (!(at = strstr(at, *parts)) || (end && at > end))
            return false;
    return true;
}

/* Copies what follows `field` in the thread's status, or nothing if the thread has gone. */
static void read_status(int thread, const char *field, char value[256]) {
    char line[256];
    (void)snprintf(line, sizeof line, "/proc/self/task/%d/status", thread);
    FILE *file = fopen(line, "re");
    value[0] = '\0';
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            (void)snprintf(value, 256, "%s", line + strlen(field));
    value[strcspn(value, "\n")] = '\0';
    if (file)
        (void)fclose(file);
}

int thread_named(const char *name) {
    DIR *folder = opendir("/proc/self/task");
    require(folder);
    int found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        char value[256];
        int thread = (int)strtol(entry->d_name, NULL, 10);
        read_status(thread, "Name:\t", value);
        found = strcmp(value, name) == 0 ? thread : 0;
    }
    closedir(folder);
    return found;
}

long sleeps_of(int thread) {
    char value[256];
    read_status(thread, "voluntary_ctxt_switches:", value);
    require(value[0]);
    return strtol(value, NULL, 10);
}
