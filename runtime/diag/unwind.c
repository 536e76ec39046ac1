#include "runtime/diag/unwind.h"

#include "arch/frame.h"
#include "runtime/diag/glance.h"

enum { WORD = sizeof(uintptr_t) };

/* Here and below, 0 stands for a value that is not known. */
static uintptr_t load(const struct cp_frames *frames, uintptr_t address) {
    uintptr_t offset = address - frames->sp;
    uintptr_t word = 0;
    if (offset < frames->size && frames->size - offset >= WORD && offset % WORD == 0)
        cp_glance(&word, frames->bytes + offset, WORD);
    return word;
}

static uintptr_t evaluate(const struct cp_frames *frames, const uintptr_t bases[CP_BASES],
                          struct cp_formula formula) {
    if (!bases[formula.base])
        return 0;
    uintptr_t value = bases[formula.base] + (uintptr_t)(intptr_t)formula.offset;
    return formula.load ? load(frames, value) : value;
}

static const struct cp_frame_rule *rule_at(struct cp_unwinder *unwinder, uintptr_t pc) {
    struct cp_known_rule *known =
        &unwinder->known[pc * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CP_RULE_BITS)];
    if (known->pc != pc) /* a call may be a function's last instruction: look inside it */
        *known = (struct cp_known_rule){pc, cp_cfi_rule(pc - 1)};
    return &known->rule;
}

void cp_unwind(struct cp_unwinder *unwinder, const struct cp_frames *frames, uintptr_t pc,
               struct cp_trace *trace) {
    uintptr_t bases[CP_BASES] = {[CP_BASE_SP] = frames->sp};
    if (!pc) {
        bases[CP_BASE_SP] += CP_CONTEXT_SIZE;
        bases[CP_BASE_FP] = load(frames, bases[CP_BASE_SP] - 2 * WORD);
        pc = load(frames, bases[CP_BASE_SP] - WORD);
    }
    for (trace->depth = 0; (pc &= CP_CODE_MASK) && trace->depth < CP_MAX_FRAMES;) {
        trace->pcs[trace->depth++] = pc;
        const struct cp_frame_rule *rule = rule_at(unwinder, pc);
        bases[CP_BASE_CFA] = evaluate(frames, bases, rule->cfa);
        pc = evaluate(frames, bases, rule->pc);
        bases[CP_BASE_FP] = evaluate(frames, bases, rule->fp);
        bases[CP_BASE_SP] = bases[CP_BASE_CFA];
    }
}
