/* The System V x86-64 side of context.h. A saved context, from the bottom up:
 *   0 MXCSR   4 x87 control word   8 r15  16 r14  24 r13  32 r12  40 rbx  48 rbp  56 return address
 * There is no .note.gnu.property: a switch does not keep a shadow stack. */

#include "arch/function.inc"

#define DEFAULT_MXCSR 0x1f80
#define DEFAULT_X87 0x037f

/* Saves the caller in (%rdi). The context goes into the red zone, which signals leave alone: that
 * is faster than moving the stack pointer. */
.macro save_context
    lea -56(%rsp), %rax
    mov %rax, (%rdi)
    fnstcw -52(%rsp)
    stmxcsr -56(%rsp)
    mov %r15, -48(%rsp)
    mov %r14, -40(%rsp)
    mov %r13, -32(%rsp)
    mov %r12, -24(%rsp)
    mov %rbx, -16(%rsp)
    mov %rbp, -8(%rsp)
    .cfi_offset %rbp, -16
    .cfi_offset %rbx, -24
    .cfi_offset %r12, -32
    .cfi_offset %r13, -40
    .cfi_offset %r14, -48
    .cfi_offset %r15, -56
.endm

    .text

function cp_context_make
    lea -80(%rdi), %rax
    stmxcsr (%rax)
    fnstcw 4(%rax)
    mov %rsi, 32(%rax)
    mov %rdx, 40(%rax)
    movq $0, 48(%rax)
    lea .Lstart(%rip), %rcx
    mov %rcx, 56(%rax)
    movq $0, 64(%rax)
    ret
end cp_context_make

/* The bottom frame of every coroutine. */
function cp_context_start
    .cfi_undefined %rip
    nop /* an unwinder looks one byte before a return address */
.Lstart:
    mov %rbx, %rdi
    call *%r12
    ud2
end cp_context_start

function cp_context_switch
    save_context
    mov 8(%rsi), %eax
    mov (%rsi), %rsi
    /* Loading MXCSR is cheaper than waiting to compare it; for the x87 word it is the reverse. */
    movzwl -52(%rsp), %edx
    cmp 4(%rsi), %dx
    jne .Lload_x87
.Lleave:
    .cfi_remember_state
    ldmxcsr (%rsi)
    mov 8(%rsi), %r15
    mov 16(%rsi), %r14
    mov 24(%rsi), %r13
    mov 32(%rsi), %r12
    mov 40(%rsi), %rbx
    mov 48(%rsi), %rbp
    lea 64(%rsi), %rsp
    .cfi_def_cfa_offset 0
    .cfi_restore %rbp
    .cfi_restore %rbx
    .cfi_restore %r12
    .cfi_restore %r13
    .cfi_restore %r14
    .cfi_restore %r15
    jmp *56(%rsi) /* in the red zone now */
.Lload_x87:
    .cfi_restore_state
    fldcw 4(%rsi)
    jmp .Lleave
end cp_context_switch

function cp_context_switch_via
    save_context
    .cfi_undefined %rip /* the saved stack may be rewritten from here on */
    mov %rdx, %rsp
    mov %rsi, %rbx
    mov %r8, %rdi
    call *%rcx
    mov 8(%rbx), %eax
    mov (%rbx), %rsi
    lea 56(%rsi), %rsp /* where the unwind data of cp_context_switch expects it */
    jmp .Lload_x87
end cp_context_switch_via

function cp_context_reset_fp
    movl $DEFAULT_MXCSR, -8(%rsp)
    movl $DEFAULT_X87, -4(%rsp)
    ldmxcsr -8(%rsp)
    fldcw -4(%rsp)
    ret
end cp_context_reset_fp

    .section .note.GNU-stack, "", @progbits
