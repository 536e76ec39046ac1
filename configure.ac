AC_PREREQ([2.69])
AC_INIT([copool], [0.1.0])
AC_CONFIG_SRCDIR([include/copool.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects no-define tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# current:revision:age. A release that adds calls raises current and age; one that changes or removes
# any raises current and zeroes age; any other raises revision.
AC_SUBST([LIBRARY_VERSION], [0:0:0])

## The platform

AC_CANONICAL_HOST
AS_CASE([$host_os],
    [linux-gnu], [],
    [AC_MSG_ERROR([copool runs only on Linux with glibc, and this is $host_os])])
AS_CASE([$host_cpu],
    [x86_64|i?86|aarch64], [],
    [AC_MSG_ERROR([copool runs only on x86-64, i386 and aarch64, and this is $host_cpu])])

## Tools

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
LT_INIT
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing: install pkg-config])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing: install pkg-config])])
PKG_INSTALLDIR

## Options

# CP_OPTION(enable|with, NAME, DEFAULT, HELP) leaves yes or no in $enable_NAME or $with_NAME.
AC_DEFUN([CP_OPTION], [
    m4_if([$1], [with], [AC_ARG_WITH([$2], [$4], [], [$1_$2=$3])],
        [AC_ARG_ENABLE([$2], [$4], [], [$1_$2=$3])])
    AS_CASE([$$1_$2], [yes|no], [], [AC_MSG_ERROR([--$1-$2 takes yes or no, not '$$1_$2'])])])

CP_OPTION([with], [jemalloc], [yes],
    [AS_HELP_STRING([--without-jemalloc], [allocate with malloc, as dlopen and sanitizers need])])
CP_OPTION([enable], [hooks], [yes],
    [AS_HELP_STRING([--disable-hooks], [leave libc's names alone: only the co_* calls park])])
CP_OPTION([enable], [valgrind], [no],
    [AS_HELP_STRING([--enable-valgrind], [tell valgrind about stacks; implies --without-jemalloc])])
CP_OPTION([enable], [werror], [no],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])

# These tools do not see jemalloc's memory.
AS_CASE(["$enable_valgrind $CC $CFLAGS"],
    [yes*|*-fsanitize=*address*|*-fsanitize=*thread*], [with_jemalloc=no])

## What the library needs

PKG_CHECK_MODULES([URCU], [liburcu-bp >= 0.12], [],
    [AC_MSG_ERROR([liburcu is missing: install liburcu-dev (Fedora: userspace-rcu-devel)])])

AS_IF([test "$with_jemalloc" = yes], [
    PKG_CHECK_MODULES([JEMALLOC], [jemalloc >= 5], [AC_DEFINE([HAVE_JEMALLOC])],
        [AC_MSG_ERROR([jemalloc is missing: install libjemalloc-dev (Fedora: jemalloc-devel),
or pass --without-jemalloc])])], [JEMALLOC_CFLAGS= JEMALLOC_LIBS=])

AS_IF([test "$enable_valgrind" = yes], [
    AC_CHECK_HEADER([valgrind/memcheck.h], [AC_DEFINE([CP_VALGRIND])],
        [AC_MSG_ERROR([valgrind's headers are missing: install valgrind (Fedora: valgrind-devel)])])])

AS_IF([test "$enable_hooks" = yes], [AC_DEFINE([CP_WITH_HOOKS])])
AM_CONDITIONAL([HOOKS], [test "$enable_hooks" = yes])
AM_CONDITIONAL([SHARED], [test "$enable_shared" = yes])
AM_CONDITIONAL([STATIC], [test "$enable_static" = yes])

## What only tests and examples need

# CP_OPTIONAL(NAME, MODULE, PACKAGE) sets NAME_CFLAGS, NAME_LIBS and the conditional HAVE_NAME.
AC_DEFUN([CP_OPTIONAL], [
    PKG_CHECK_MODULES([$1], [$2], [have_$1=yes], [have_$1=no missing="$missing $3"])
    AM_CONDITIONAL([HAVE_$1], [test "$have_$1" = yes])])

missing=
CP_OPTIONAL([CRITERION], [criterion], [libcriterion-dev])
CP_OPTIONAL([HIREDIS], [hiredis], [libhiredis-dev])
CP_OPTIONAL([LIBCURL], [libcurl], [libcurl4-openssl-dev])
CP_OPTIONAL([LIBPQ], [libpq], [libpq-dev])
CP_OPTIONAL([MARIADB], [libmariadb], [libmariadb-dev])
CP_OPTIONAL([OPENSSL], [openssl], [libssl-dev])

## Warnings, all known to both gcc and clang

WARNINGS="-Wall -Wextra -Wshadow -Wundef -Wpointer-arith -Wformat-security -Wimplicit-fallthrough"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

## Output

AC_CONFIG_FILES([Makefile copool.pc])
AC_OUTPUT

AS_ECHO(["
copool $PACKAGE_VERSION for $host
  compiler    $CC $CFLAGS
  prefix      $prefix
  shared      $enable_shared
  static      $enable_static
  hooks       $enable_hooks
  jemalloc    $with_jemalloc
  valgrind    $enable_valgrind
  tests       $have_CRITERION${missing:+

For every test and example, also install:$missing}"])
