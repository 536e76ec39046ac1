# One non-recursive build. Each folder adds its files to these lists from its own fragment.

ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/include $(URCU_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = -pthread $(WARNINGS)

check_PROGRAMS =
check_LTLIBRARIES =
noinst_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
EXTRA_DIST = LICENSE .ci .clang-format .clang-tidy tools/dev tools/dev.d

## The library

lib_LTLIBRARIES = libcopool.la
pkginclude_HEADERS = include/copool.h include/co_routine.h include/co_routine_inner.h
pkgconfig_DATA = copool.pc

libcopool_la_SOURCES =
libcopool_la_CPPFLAGS = $(AM_CPPFLAGS) -DURCU_INLINE_SMALL_FUNCTIONS $(JEMALLOC_CFLAGS)
# Link-time optimization would let a caller keep a thread's addresses across a migration.
libcopool_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-strict-aliasing -fno-plt -fno-lto \
	-ftls-model=initial-exec -fno-semantic-interposition -fasynchronous-unwind-tables
# No symbol versions: other libraries would pass a versioned hook by. Binding at load time keeps the
# loader, which needs kilobytes of stack, off coroutines. Threads may outlive a dlclose.
libcopool_la_LDFLAGS = -version-info $(LIBRARY_VERSION) -Wl,-Bsymbolic-functions \
	-Wl,-z,now,-z,nodelete
libcopool_la_LIBADD = $(URCU_LIBS) $(JEMALLOC_LIBS) -ldl

include arch/local.am
include runtime/local.am
include runtime/settings.am
include runtime/sync/local.am
include runtime/io/local.am
include runtime/io/offload.am
include runtime/hook/local.am
include runtime/hook/threads.am
include runtime/diag/local.am
include pool/local.am
include docs/local.am

## Tests and examples

# Programs link as copool.pc has users link, and run from the build tree with no wrapper script.
AM_LDFLAGS = -no-install -Wl,-u,co_hooks_live
LDADD = libcopool.la

tests_suite_SOURCES =
tests_suite_CFLAGS = $(AM_CFLAGS) $(CRITERION_CFLAGS)
tests_suite_LDADD = $(LDADD) $(CRITERION_LIBS) -lm

AM_TESTS_ENVIRONMENT = export top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)' \
	CC='$(CC)' CXX='$(CXX)' COPOOL_TEST_MODE="$${COPOOL_TEST_MODE:-default}";

if HAVE_CRITERION
check_PROGRAMS += tests/suite
TESTS += tests/suite
else
check-local:
	@echo 'The tests need Criterion: install libcriterion-dev and run configure again.' >&2; exit 1
endif

include tests/harness/local.am
include tests/support/local.am
include tests/arch/local.am
include tests/runtime/local.am
include tests/sync/local.am
include tests/io/local.am
include tests/io/offload.am
include tests/hook/threads.am
include tests/libco/local.am
include tests/hook/differential/local.am
include tests/clients/local.am
include tests/diag/local.am
include tests/pool/local.am
include tests/settings/local.am
include tests/net/local.am
include tests/examples/local.am
include tests/stress/local.am
include tests/fuzz/local.am
include tests/model/local.am
include tests/checkers/local.am
include tests/faults/local.am
include tests/install/local.am
include tests/docs/local.am
include tools/examples/local.am
include tools/bench/local.am
