/* vfork, between calls of cp_vfork_begin() and cp_vfork_end(result). It returns twice on one stack,
 * which no wrapper in C survives: the child overwrites the wrapper's return address. */
#include <sys/syscall.h>

    .text
    .globl vfork
    .type vfork, %function
    .hidden cp_vfork_begin, cp_vfork_end
    .p2align 4
vfork:
    .cfi_startproc
#if defined(__x86_64__)
    push %rax
    .cfi_adjust_cfa_offset 8
    call cp_vfork_begin
    mov 8(%rsp), %rdi
    mov $SYS_vfork, %eax
    syscall
    mov %rdi, 8(%rsp)
    mov %rax, %rdi
    pop %rax
    .cfi_adjust_cfa_offset -8
    jmp cp_vfork_end
#elif defined(__i386__)
    sub $12, %esp
    .cfi_adjust_cfa_offset 12
    call cp_vfork_begin
    mov 12(%esp), %ecx
    mov $SYS_vfork, %eax
    int $0x80
    mov %ecx, 12(%esp)
    mov %eax, (%esp)
    call cp_vfork_end
    add $12, %esp
    .cfi_adjust_cfa_offset -12
    ret
#elif defined(__aarch64__)
    hint 34 /* BTI_C */
    str x30, [sp, #-16]!
    .cfi_adjust_cfa_offset 16
    .cfi_offset x30, -16
    bl cp_vfork_begin
    ldr x30, [sp], #16
    .cfi_adjust_cfa_offset -16
    .cfi_restore x30
    mov x0, #0x4111 /* CLONE_VM | CLONE_VFORK | SIGCHLD */
    mov x1, #0
    mov x8, #SYS_clone
    svc #0
    b cp_vfork_end
#endif
    .cfi_endproc
    .size vfork, . - vfork

    .globl cp_anchor_vfork
    .hidden cp_anchor_vfork
    .set cp_anchor_vfork, vfork

    .section .note.GNU-stack, "", %progbits

#ifdef __aarch64__ /* claims BTI, as aarch64.S does */
    .section .note.gnu.property, "a", %note
    .p2align 3
    .long 4, 16, 5
    .asciz "GNU"
    .long 0xc0000000, 4, 1, 0
#endif
