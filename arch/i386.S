/* The System V i386 side of context.h, for CPUs with SSE. A saved context, from the bottom up:
 *   0 MXCSR   4 x87 control word   8 edi  12 esi  16 ebx  20 ebp  24 return address
 * Its arguments follow, from 28. There is no .note.gnu.property: a switch keeps no shadow stack. */
#include "arch/function.inc"

#define DEFAULT_MXCSR 0x1f80
#define MXCSR_CONTROL 0xffc0 /* the other bits record past exceptions */
#define DEFAULT_X87 0x037f

/* Where an unwinder finds the registers of a saved context, once the CFA is 28 bytes above it. */
.macro describe_context
    .cfi_offset %ebp, -8
    .cfi_offset %ebx, -12
    .cfi_offset %esi, -16
    .cfi_offset %edi, -20
.endm

/* Saves the caller where its first argument points. Leaves its floating-point control in %esi and
 * %di, and its second argument in %ebx. */
.macro save_context
    sub $24, %esp
    .cfi_def_cfa_offset 28
    stmxcsr (%esp)
    fnstcw 4(%esp)
    mov %edi, 8(%esp)
    mov %esi, 12(%esp)
    mov %ebx, 16(%esp)
    mov %ebp, 20(%esp)
    describe_context
    mov (%esp), %esi
    movzwl 4(%esp), %edi
    mov 32(%esp), %ebx
    mov 28(%esp), %eax
    mov %esp, (%eax)
.endm

    .text

function cp_context_make
    mov 4(%esp), %eax
    sub $44, %eax
    stmxcsr (%eax)
    fnstcw 4(%eax)
    mov 8(%esp), %ecx
    mov %ecx, 12(%eax)
    movl $0, 20(%eax)
    mov 12(%esp), %ecx
    mov %ecx, 28(%eax)
    call 1f
1:  .cfi_adjust_cfa_offset 4
    pop %ecx
    .cfi_adjust_cfa_offset -4
    add $.Lstart - 1b, %ecx
    mov %ecx, 24(%eax)
    ret
end cp_context_make

/* The bottom frame of every coroutine. The argument is on the stack already. */
function cp_context_start
    .cfi_undefined %eip
    nop /* an unwinder looks one byte before a return address */
.Lstart:
    call *%esi
    ud2
end cp_context_start

function cp_context_switch
    save_context
    mov (%ebx), %esp
.Lrestore:
    /* Loading the floating-point control stalls the pipeline, and it seldom differs. */
    xor (%esp), %esi
    test $MXCSR_CONTROL, %esi
    jne 1f
    cmp 4(%esp), %di
    je 2f
1:  ldmxcsr (%esp)
    fldcw 4(%esp)
2:  mov 4(%ebx), %eax
    mov 24(%esp), %ecx
    mov 8(%esp), %edi
    mov 12(%esp), %esi
    mov 16(%esp), %ebx
    mov 20(%esp), %ebp
    add $28, %esp
    .cfi_def_cfa_offset 0
    .cfi_register %eip, %ecx
    .cfi_restore %ebp
    .cfi_restore %ebx
    .cfi_restore %esi
    .cfi_restore %edi
    jmp *%ecx
end cp_context_switch

function cp_context_switch_via
    save_context
    .cfi_undefined %eip /* the saved stack may be rewritten from here on */
    .cfi_restore %ebp   /* glibc's backtrace reads it even so */
    mov 40(%esp), %ecx
    mov 44(%esp), %eax
    mov 36(%esp), %esp
    sub $12, %esp
    push %eax
    call *%ecx
    mov (%ebx), %esp
    jmp .Lrestore
end cp_context_switch_via

function cp_context_reset_fp
    sub $8, %esp
    .cfi_def_cfa_offset 12
    stmxcsr (%esp)
    fnstcw 4(%esp)
    andl $MXCSR_CONTROL, (%esp)
    cmpl $DEFAULT_MXCSR, (%esp)
    jne 1f
    cmpw $DEFAULT_X87, 4(%esp)
    je 2f
1:  movl $DEFAULT_MXCSR, (%esp)
    movl $DEFAULT_X87, 4(%esp)
    ldmxcsr (%esp)
    fldcw 4(%esp)
2:  add $8, %esp
    .cfi_def_cfa_offset 4
    ret
end cp_context_reset_fp

    .section .note.GNU-stack, "", @progbits
