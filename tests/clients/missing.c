/* Takes the place of a test whose client library configure did not find. */
#include <err.h>

int main(void) {
    errx(77, "this library's development files are not installed");
}
