/* Files that are opened in unusual ways. */
#include "tests/io/calls.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

SUITE(io_special_files);

static void *send_a_page(void *file) {
    int fds[2];
    unix_pair(fds);
    return as_pointer(sendfile(fds[0], (int)as_number(file), &(off_t){0}, 4096));
}

Test(io_special_files, sendfile_takes_a_file_that_bypasses_the_cache) {
    NEEDS_HOOKS();
    int file = open("/proc/self/exe", O_RDONLY | O_DIRECT);
    if (file < 0 || as_number(send_a_page(as_pointer(file))) != 4096)
        cr_skip_test("this file system has no O_DIRECT");
    expect_eq(run_as_task(send_a_page, as_pointer(file)), 4096);
}

Test(io_special_files, a_fifo_that_has_had_no_writer_is_at_its_end) {
    SKIP_IN("valgrind aarch64", "the tool may lack vmsplice");
    char path[64], byte;
    (void)snprintf(path, sizeof path, "/tmp/copool-fifo-%d", (int)getpid());
    require(mkfifo(path, 0600) == 0);
    int reader = open(path, O_RDONLY | O_NONBLOCK);
    require(fcntl(reader, F_SETFL, 0) == 0);
    co_set_deadline(co_now() + CO_MS(20));
    expect_eq(co_read(reader, &byte, 1), 0);
    require(open(path, O_WRONLY) >= 0 && unlink(path) == 0);
    cr_expect(co_read(reader, &byte, 1) == -1 && errno == ETIMEDOUT);
}
