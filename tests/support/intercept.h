/* Lets a program of its own see the system calls that the library makes through syscall(). */
#ifndef TESTS_SUPPORT_INTERCEPT_H
#define TESTS_SUPPORT_INTERCEPT_H

enum { SYSCALL_ARGUMENTS = 6 };

/* The program defines this. It answers as syscall() does. */
long intercept(long number, long arguments[SYSCALL_ARGUMENTS]);
long pass_to_kernel(long number, const long arguments[SYSCALL_ARGUMENTS]);

#endif
