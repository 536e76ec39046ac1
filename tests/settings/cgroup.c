#include "runtime/cgroup.h"
#include "tests/support/support.h"

#include <limits.h>

SUITE(cgroup);

#define MEMBERSHIP "/proc/self/cgroup"
#define MOUNTS "/proc/self/mountinfo"

/* A hybrid system: v2 is on /cg, and v1 on /cpu. */
static const char mounts[] =
    "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
    "31 22 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 22 0:28 / /cpu rw shared:9 master:2 - cgroup cgroup rw,cpu,cpuacct\n";

/* Paths and contents in turn, up to a NULL. */
static const char *const *files;

static FILE *open_fake(const char *path) {
    for (const char *const *file = files; *file; file += 2)
        if (strcmp(file[0], path) == 0)
            return fmemopen((void *)file[1], strlen(file[1]), "r");
    return NULL;
}

static int cpus_in(const char *const *tree) {
    files = tree;
    int cpus = cp_cgroup_cpus(open_fake);
    files = NULL;
    return cpus;
}

#define cpus_with(...) cpus_in((const char *const[]){__VA_ARGS__, NULL})

static int v2(const char *max) {
    return cpus_with(MEMBERSHIP, "0::/\n", MOUNTS, mounts, "/cg/cpu.max", max);
}

static int v1(const char *quota, const char *period) {
    return cpus_with(MEMBERSHIP, "3:cpuset:/other\n2:cpu,cpuacct:/app\n", MOUNTS, mounts,
                     "/cpu/app/cpu.cfs_quota_us", quota, "/cpu/app/cpu.cfs_period_us", period);
}

Test(cgroup, a_fractional_quota_rounds_up) {
    expect_eq(v2("1000 100000\n"), 1);
    expect_eq(v2("150000 100000\n"), 2);
    expect_eq(v2("200000 100000\n"), 2);
    expect_eq(v2("200001 100000\n"), 3);
    expect_eq(v1("50000\n", "100000\n"), 1);
    expect_eq(v1("125000\n", "50000\n"), 3);
}

Test(cgroup, an_unlimited_or_unreadable_quota_is_no_limit) {
    expect_eq(v2("max 100000\n"), INT_MAX);
    expect_eq(v2("100000 0\n"), INT_MAX);
    expect_eq(v2("100000\n"), INT_MAX);
    expect_eq(v2("9223372036854775807 1\n"), INT_MAX);
    expect_eq(v1("-1\n", "100000\n"), INT_MAX);
    expect_eq(v1("100000\n", "junk"), INT_MAX);
    expect_eq(cpus_with(MEMBERSHIP, "0::/\n"), INT_MAX);
    expect_eq(cpus_with(MOUNTS, mounts, "/cg/cpu.max", "1 1\n"), INT_MAX);
}

Test(cgroup, the_tightest_ancestor_wins) {
    expect_eq(cpus_with(MEMBERSHIP, "0::/a/b/c:d\n", MOUNTS, mounts, "/cg/a/cpu.max",
                        "300000 100000\n", "/cg/a/b/cpu.max", "max 100000\n", "/cg/a/b/c:d/cpu.max",
                        "800000 100000\n", "/cg/a/sibling/cpu.max", "1 1\n"),
              3);
    expect_eq(cpus_with(MEMBERSHIP, "0::/a/b\n", MOUNTS, mounts, "/cg/a/cpu.max", "6 1\n",
                        "/cg/a/b/cpu.max", "4 1\n", "/cpu.max", "1 1\n"),
              4);
    expect_eq(cpus_with(MEMBERSHIP, "2:cpu:/pod/app\n", MOUNTS, mounts,
                        "/cpu/pod/app/cpu.cfs_quota_us", "-1\n", "/cpu/pod/cpu.cfs_quota_us", "5\n",
                        "/cpu/pod/cpu.cfs_period_us", "1\n"),
              5);
}

Test(cgroup, a_hybrid_system_uses_the_hierarchy_with_the_controller) {
    expect_eq(cpus_with(MEMBERSHIP, "2:cpu:/\n0::/\n", MOUNTS, mounts, "/cg/cpu.max", "1 1\n",
                        "/cpu/cpu.cfs_quota_us", "7\n", "/cpu/cpu.cfs_period_us", "1\n",
                        "/cpuset/cpu.cfs_quota_us", "2\n", "/cpuset/cpu.cfs_period_us", "1\n"),
              7);
    expect_eq(cpus_with(MEMBERSHIP, "3:cpuacct:/\n0::/\n", MOUNTS, mounts, "/cg/cpu.max", "4 1\n"),
              4);
}

static int below_container_mount(const char *membership) {
    return cpus_with(MEMBERSHIP, membership, MOUNTS,
                     "9 1 0:9 /docker/a\\134x2db /my\\040cg ro - cgroup2 none rw\n",
                     "/my cg/cpu.max", "6 1\n", "/my cg/inner/cpu.max", "2 1\n");
}

Test(cgroup, a_container_sees_only_its_own_part_of_the_tree) {
    expect_eq(below_container_mount("0::/docker/a\\x2db\n"), 6);
    expect_eq(below_container_mount("0::/docker/a\\x2db/inner\n"), 2);
    expect_eq(below_container_mount("0::/docker/a\\x2dbc\n"), INT_MAX);
    expect_eq(cpus_with(MEMBERSHIP, "0::/../out\n", MOUNTS, mounts, "/cg/cpu.max", "1 1\n"),
              INT_MAX);
}
