#include "runtime/diag/cfi.h"

#include "arch/frame.h"

#include <string.h>

/* The compiler's runtime finds a function's entry in the tables. No header declares it. */
struct entry_bases {
    void *text, *data, *function;
};
const uint8_t *_Unwind_Find_FDE(void *pc, struct entry_bases *bases);

/* DWARF's DW_CFA_ and DW_OP_ codes. The last three instructions hold an operand in six bits. */
enum instruction {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    NEGATE_RA_STATE = 0x2d,
    ARGS_SIZE,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0
};
enum { OP_DEREF = 0x06, OP_BREG0 = 0x70, MAX_REMEMBERED = 8 };

struct machine {
    const uint8_t *at;
    int64_t code_unit, data_unit, pc_column;
    int64_t distance; /* from the location reached to the one wanted */
    struct cp_frame_rule rule, initial, remembered[MAX_REMEMBERED];
    unsigned depth;
    struct cp_formula ignored;
};

static const struct cp_formula unknown, same_fp = {.base = CP_BASE_FP};

static uint32_t take_fixed(struct machine *m, size_t size) {
    uint32_t value = 0;
    memcpy(&value, m->at, size); /* every supported CPU is little-endian */
    m->at += size;
    return value;
}

static int64_t take_leb(struct machine *m, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    do {
        value |= (uint64_t)(*m->at & 0x7f) << (shift & 63);
        shift += 7;
    } while (*m->at++ & 0x80);
    if (is_signed && shift < 64 && (m->at[-1] & 0x40))
        value |= UINT64_MAX << shift;
    return (int64_t)value;
}

static void skip_pointer(struct machine *m, unsigned encoding) {
    unsigned form = encoding & 7;
    if (form == 1)
        take_leb(m, false);
    else
        m->at += form ? 1U << (form - 1) : sizeof(void *);
}

static uint8_t base_of(int64_t column) {
    return column == CP_DWARF_SP ? CP_BASE_SP : column == CP_DWARF_FP ? CP_BASE_FP : 0;
}

/* Knows a register plus an offset, loaded or not, which realigned and signal frames use. */
static struct cp_formula take_expression(struct machine *m) {
    int64_t length = take_leb(m, false);
    const uint8_t *end = m->at + length;
    struct cp_formula formula = {.base = length ? base_of(*m->at++ - OP_BREG0) : 0};
    if (formula.base) {
        formula.offset = (int32_t)take_leb(m, true);
        formula.load = m->at < end && *m->at == OP_DEREF;
    }
    bool whole = m->at + formula.load == end;
    m->at = end;
    return whole ? formula : unknown;
}

static struct cp_formula *column_of(struct machine *m, struct cp_frame_rule *rule, int64_t column) {
    return column == CP_DWARF_FP ? &rule->fp : column == m->pc_column ? &rule->pc : &m->ignored;
}

static bool change_register(struct machine *m, unsigned code, int64_t column) {
    struct cp_formula *formula = column_of(m, &m->rule, column);
    switch (code) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF: {
        int64_t offset = take_leb(m, code == OFFSET_EXTENDED_SF) * m->data_unit;
        *formula = (struct cp_formula){CP_BASE_CFA, true, (int32_t)offset};
        return true;
    }
    case RESTORE_EXTENDED:
        *formula = *column_of(m, &m->initial, column);
        return true;
    case SAME_VALUE:
        *formula = column == CP_DWARF_FP ? same_fp : unknown;
        return true;
    case REGISTER:
        take_leb(m, false);
        __attribute__((fallthrough));
    case UNDEFINED:
        *formula = unknown;
        return true;
    case EXPRESSION: {
        struct cp_formula place = take_expression(m);
        *formula = place.load ? unknown : (struct cp_formula){place.base, true, place.offset};
        return true;
    }
    default:
        return false;
    }
}

/* Returns false for an instruction that it does not know. */
static bool step(struct machine *m) {
    unsigned code = *m->at++;
    unsigned operand = code & 0x3f;
    switch (code < ADVANCE_LOC ? code : code - operand) {
    case NOP:
    case NEGATE_RA_STATE:
        return true;
    case ARGS_SIZE:
        take_leb(m, false);
        return true;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        operand = take_fixed(m, 1U << (code - ADVANCE_LOC1));
        __attribute__((fallthrough));
    case ADVANCE_LOC:
        m->distance -= operand * m->code_unit;
        return true;
    case REMEMBER_STATE:
        if (m->depth == MAX_REMEMBERED)
            return false;
        m->remembered[m->depth++] = m->rule;
        return true;
    case RESTORE_STATE:
        if (!m->depth)
            return false;
        m->rule = m->remembered[--m->depth];
        return true;
    case DEF_CFA:
    case DEF_CFA_REGISTER:
        m->rule.cfa.base = base_of(take_leb(m, false));
        m->rule.cfa.load = false;
        if (code == DEF_CFA_REGISTER)
            return true;
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET:
        m->rule.cfa.offset = (int32_t)take_leb(m, false);
        return true;
    case DEF_CFA_EXPRESSION:
        m->rule.cfa = take_expression(m);
        return true;
    case OFFSET:
        return change_register(m, OFFSET_EXTENDED, operand);
    case RESTORE:
        return change_register(m, RESTORE_EXTENDED, operand);
    default:
        return change_register(m, code, take_leb(m, false));
    }
}

static bool run(struct machine *m, const uint8_t *end) {
    while (m->at < end && m->distance >= 0)
        if (!step(m))
            return false;
    return true;
}

/* Goes to a record of the table, past its length. Returns its end. */
static const uint8_t *enter(struct machine *m, const uint8_t *record) {
    m->at = record;
    uint32_t length = take_fixed(m, 4);
    return m->at + length;
}

/* Runs the part that functions have in common. Gives the encoding of their addresses. */
static bool run_common(struct machine *m, const uint8_t *record, unsigned *encoding) {
    const uint8_t *end = enter(m, record);
    const char *letters = (const char *)m->at + 5; /* past the id and the version */
    if (*letters != 'z')
        return false;
    m->at = (const uint8_t *)strchr(letters, '\0') + 1;
    m->code_unit = take_leb(m, false);
    m->data_unit = take_leb(m, true);
    m->pc_column = take_leb(m, false);
    int64_t length = take_leb(m, false);
    const uint8_t *instructions = m->at + length;
    for (; *letters; letters++) {
        if (*letters == 'R')
            *encoding = *m->at++;
        else if (*letters == 'P')
            skip_pointer(m, *m->at++);
        else if (*letters == 'L')
            m->at++;
    }
    m->at = instructions;
    return run(m, end);
}

struct cp_frame_rule cp_cfi_rule(uintptr_t pc) {
    static const struct cp_frame_rule none;
    struct entry_bases bases;
    const uint8_t *entry = _Unwind_Find_FDE((void *)pc, &bases);
    if (!entry)
        return none;
    struct machine m = {.rule.fp = same_fp, .distance = (int64_t)(pc - (uintptr_t)bases.function)};
    const uint8_t *end = enter(&m, entry);
    const uint8_t *link = m.at;
    unsigned encoding = 0;
    if (!run_common(&m, link - take_fixed(&m, 4), &encoding))
        return none;
    m.initial = m.rule;
    m.at = link + 4;
    skip_pointer(&m, encoding); /* the function's start */
    skip_pointer(&m, encoding); /* and length */
    int64_t extras = take_leb(&m, false);
    m.at += extras;
    return run(&m, end) ? m.rule : none;
}
