/* Criterion starts libgit2 in each test's process, to show differences in a style of assertion that
 * no suite uses. libgit2 then parses every root certificate, which is three quarters of all that a
 * short test does. These stand in for its start and its end. */
int git_libgit2_init(void);
int git_libgit2_shutdown(void);

int git_libgit2_init(void) {
    return 1;
}

int git_libgit2_shutdown(void) {
    return 0;
}
