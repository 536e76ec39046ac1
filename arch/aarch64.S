/* The AAPCS64 side of context.h. A saved context, from its stack pointer up:
 *   0 FPCR   16 d8 to d15   80 x19 to x28   160 x29   168 return address
 * A switch leaves by `ret`: under BTI a jump may not land on a return address. */
#include "arch/function.inc"

#define CONTEXT_SIZE 176
#define BTI_C hint 34

/* Does `op` on each pair of saved registers, given the pair and its place in the context. */
.macro each_pair op
    \op d8, d9, 16
    \op d10, d11, 32
    \op d12, d13, 48
    \op d14, d15, 64
    \op x19, x20, 80
    \op x21, x22, 96
    \op x23, x24, 112
    \op x25, x26, 128
    \op x27, x28, 144
    \op x29, x30, 160
.endm

.macro store_pair first, second, place
    stp \first, \second, [sp, #\place]
.endm

.macro describe_pair first, second, place
    .cfi_offset \first, \place - CONTEXT_SIZE
    .cfi_offset \second, \place + 8 - CONTEXT_SIZE
.endm

.macro load_pair first, second, place
    ldp \first, \second, [sp, #\place]
    .cfi_restore \first
    .cfi_restore \second
.endm

/* Saves the caller in [x0]. Leaves its floating-point control in x9. */
.macro save_context
    sub sp, sp, #CONTEXT_SIZE
    .cfi_def_cfa_offset CONTEXT_SIZE
    each_pair store_pair
    each_pair describe_pair
    mrs x9, fpcr
    str x9, [sp]
    mov x10, sp
    str x10, [x0]
.endm

    .text

function cp_context_make
    BTI_C
    sub x0, x0, #CONTEXT_SIZE
    mrs x9, fpcr
    str x9, [x0]
    stp x1, x2, [x0, #80]
    adr x9, .Lstart
    stp xzr, x9, [x0, #160]
    ret
end cp_context_make

/* The bottom frame of every coroutine. */
function cp_context_start
    .cfi_undefined x30
    BTI_C /* an unwinder looks just before a return address */
.Lstart:
    mov x0, x20
    blr x19
    brk #0
end cp_context_start

function cp_context_switch
    BTI_C
    save_context
    ldr x10, [x1]
    mov sp, x10
.Lrestore:
    /* Writing the floating-point control stalls the pipeline, and it seldom differs. */
    ldr x10, [sp]
    cmp x9, x10
    b.eq 1f
    msr fpcr, x10
1:  each_pair load_pair
    ldr w0, [x1, #8]
    add sp, sp, #CONTEXT_SIZE
    .cfi_def_cfa_offset 0
    ret
end cp_context_switch

function cp_context_switch_via
    BTI_C
    save_context
    .cfi_undefined x30 /* the saved stack may be rewritten from here on */
    mov x29, xzr
    mov sp, x2
    mov x19, x1
    mov x20, x9
    mov x0, x4
    blr x3
    mov x1, x19
    mov x9, x20
    ldr x10, [x1]
    mov sp, x10
    b .Lrestore
end cp_context_switch_via

function cp_context_reset_fp
    BTI_C
    mrs x9, fpcr
    cbz x9, 1f
    msr fpcr, xzr
1:  ret
end cp_context_reset_fp

    .section .note.GNU-stack, "", %progbits

/* Claims BTI alone: a switch signs no return address and keeps no guarded control stack. */
    .section .note.gnu.property, "a", %note
    .p2align 3
    .long 4, 16, 5 /* the sizes of the name and of the property; NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4, 1, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND, its size, BTI, padding */
