#include "runtime/cgroup.h"

#include "runtime/base.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The hierarchy that has the CPU controller, and the process's place in it. */
struct cgroup {
    cp_open_fn *open_file;
    bool v1;
    char *path;
    int error; /* a shortage that may have hidden a quota */
};

/* After a call that may have failed. A file that is missing or forbidden only means no quota. */
static bool check(struct cgroup *cgroup, bool succeeded) {
    if (!succeeded && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        cgroup->error = -errno;
    return succeeded;
}

static bool lists_cpu(char *names) {
    while (names)
        if (strcmp(strsep(&names, ","), "cpu") == 0)
            return true;
    return false;
}

/* Lines are "ID:CONTROLLERS:PATH". On a hybrid system v1 has the controller if it names it. */
static void find_membership(struct cgroup *cgroup) {
    FILE *file = cgroup->open_file("/proc/self/cgroup");
    if (!check(cgroup, file))
        return;
    char *line = NULL;
    size_t room = 0;
    while (!cgroup->v1 && check(cgroup, getline(&line, &room, file) > 0)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool v2 = !*controllers;
        cgroup->v1 = lists_cpu(controllers);
        if (cgroup->v1 || v2) {
            free(cgroup->path);
            cgroup->path = strndup(rest, strcspn(rest, "\n"));
            check(cgroup, cgroup->path);
        }
    }
    free(line);
    (void)fclose(file);
}

/* The first two numbers of a file, each 0 if it is missing or a word such as "max". */
struct numbers {
    long long first, second;
};

static struct numbers read_numbers(struct cgroup *cgroup, const char *folder, const char *name) {
    struct numbers numbers = {0, 0};
    char *path;
    if (!check(cgroup, asprintf(&path, "%s/%s", folder, name) >= 0))
        return numbers;
    FILE *file = cgroup->open_file(path);
    check(cgroup, file);
    free(path);
    if (!file)
        return numbers;
    char line[64];
    if (fgets(line, sizeof line, file)) {
        char *rest;
        numbers.first = strtoll(line, &rest, 10);
        numbers.second = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
    return numbers;
}

static int folder_quota(struct cgroup *cgroup, const char *folder) {
    struct numbers max = read_numbers(cgroup, folder, cgroup->v1 ? "cpu.cfs_quota_us" : "cpu.max");
    if (max.first <= 0)
        return INT_MAX;
    long long period =
        cgroup->v1 ? read_numbers(cgroup, folder, "cpu.cfs_period_us").first : max.second;
    return period > 0 ? (int)CP_MIN((max.first - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* What follows `root` in `path`, or NULL if `path` lies outside it. */
static const char *below(const char *root, const char *path) {
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(root, path, length) != 0)
        return NULL;
    path += length;
    if (strcmp(path, "/..") == 0 || strncmp(path, "/../", 4) == 0)
        return NULL; /* outside the process's cgroup namespace */
    if (strcmp(path, "/") == 0)
        return "";
    return !*path || *path == '/' ? path : NULL;
}

/* Walks from the process's cgroup up to the top of a mount, which shows the tree from `root` on. */
static int mount_quota(struct cgroup *cgroup, const char *root, const char *mount_point) {
    const char *inner = below(root, cgroup->path);
    char *folder;
    if (!inner || !check(cgroup, asprintf(&folder, "%s%s", mount_point, inner) >= 0))
        return INT_MAX;
    int least = folder_quota(cgroup, folder);
    for (char *slash; (slash = strrchr(folder + strlen(mount_point), '/'));) {
        *slash = '\0';
        int quota = folder_quota(cgroup, folder);
        least = CP_MIN(least, quota);
    }
    free(folder);
    return least;
}

/* mountinfo writes blanks and backslashes as a backslash and three octal digits. */
static char *unescape(char *field) {
    char *out = field;
    for (const char *in = field; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

/* The line is "ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS... - TYPE SOURCE CONTROLLERS". */
static int line_quota(struct cgroup *cgroup, char *line) {
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *mount_point = strsep(&line, " ");
    const char *type = cgroup->v1 ? " - cgroup " : " - cgroup2 ";
    char *rest = line ? strstr(line, type) : NULL;
    if (!rest)
        return INT_MAX;
    rest += strlen(type);
    strsep(&rest, " ");
    if (cgroup->v1 && !lists_cpu(strsep(&rest, "\n")))
        return INT_MAX;
    return mount_quota(cgroup, unescape(root), unescape(mount_point));
}

int cp_cgroup_cpus(cp_open_fn *open_file) {
    struct cgroup cgroup = {.open_file = open_file};
    errno = 0; /* the end of a file leaves it alone */
    find_membership(&cgroup);
    FILE *mounts = cgroup.path ? open_file("/proc/self/mountinfo") : NULL;
    int least = INT_MAX;
    if (check(&cgroup, mounts)) {
        char *line = NULL;
        size_t room = 0;
        while (check(&cgroup, getline(&line, &room, mounts) > 0)) {
            int quota = line_quota(&cgroup, line);
            least = CP_MIN(least, quota);
        }
        free(line);
        (void)fclose(mounts);
    }
    free(cgroup.path);
    return cgroup.error ? cgroup.error : least;
}
