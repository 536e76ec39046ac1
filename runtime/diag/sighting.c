#include "runtime/diag/sighting.h"

#include "runtime/diag/glance.h"
#include "runtime/diag/symbol.h"
#include "runtime/diag/text.h"
#include "runtime/share.h"
#include "runtime/wait.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ATTEMPTS = 4 };

void cp_identify(const struct cp_coro *record, struct cp_identity *who) {
    bool named = record->flags & CP_NAMED;
    who->task = record->task || (record->flags & CP_CARRIER);
    who->function = named ? 0 : (uintptr_t)(who->task ? record->task_fn : record->fn);
    cp_escape(who->name, sizeof who->name, named ? record->name : "", CP_FOR_PEOPLE);
}

char *cp_label(const struct cp_identity *who, bool demangle, char label[CP_LABEL_SIZE]) {
    const char *sort = who->task ? "task" : "coroutine";
    if (!who->function) {
        (void)snprintf(label, CP_LABEL_SIZE, "%s \"%s\"", sort, who->name);
        return label;
    }
    struct cp_symbol symbol;
    char name[CP_NAME_SIZE];
    cp_symbol_find(who->function, &symbol);
    if (demangle)
        cp_symbol_demangle(&symbol);
    cp_escape(name, sizeof name, symbol.function[0] ? symbol.function : symbol.file, CP_FOR_PEOPLE);
    if (symbol.function[0])
        (void)snprintf(label, CP_LABEL_SIZE, "%s %s%s", sort, name, strchr(name, '(') ? "" : "()");
    else
        (void)snprintf(label, CP_LABEL_SIZE, "%s %s+%#" PRIxPTR, sort, name, symbol.offset);
    return label;
}

/* Reads one line about the env's thread, without its newline. */
static char *ask_kernel(const struct cp_env *env, const char *topic, char *line, size_t size) {
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/%s", env->tid, topic);
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? 0 : syscall(SYS_read, fd, line, size);
    if (fd >= 0)
        (void)syscall(SYS_close, fd);
    line[CP_MAX(length, 1) - 1] = '\0';
    return line;
}

char *cp_thread_name(const struct cp_env *env, char name[CP_THREAD_NAME_SIZE]) {
    char line[32];
    return cp_escape(name, CP_THREAD_NAME_SIZE, ask_kernel(env, "comm", line, sizeof line),
                     CP_FOR_PEOPLE);
}

/* The kernel tells where a thread that sleeps in it has stopped: its line ends in "SP PC". */
static bool find_blocked(const struct cp_env *env, uintptr_t *sp, uintptr_t *pc) {
    char line[256];
    char *last = strrchr(ask_kernel(env, "syscall", line, sizeof line), ' ');
    char *before = last ? memrchr(line, ' ', (size_t)(last - line)) : NULL;
    if (!before)
        return false;
    *sp = (uintptr_t)strtoumax(before, NULL, 16);
    *pc = (uintptr_t)strtoumax(last, NULL, 16);
    return true;
}

/* The lock keeps the stack mapped and the image in its place, whatever becomes of their bytes. */
static struct cp_frames frames_from(const struct cp_coro *co, const struct cp_coro *record,
                                    uintptr_t sp) {
    size_t size;
    char *stack = cp_coro_stack(record, &size);
    size_t spare = sp - (uintptr_t)stack;
    if (spare >= size)
        return (struct cp_frames){0};
    struct cp_frames frames = {sp, size - spare, stack + spare};
    const struct cp_coro *occupant = co;
    if (record->flags & CP_SHARED)
        cp_glance(&occupant, &record->share->occupant, sizeof occupant);
    if (occupant != co) {
        frames.size = CP_MIN(frames.size, (size_t)record->stack_size);
        frames.bytes = cp_image_frames(record, frames.size);
    }
    return frames;
}

static const char *activity(unsigned state, bool on_cpu) {
    switch (state) {
    case CP_RUNNING:
        return on_cpu ? "running" : "running another coroutine";
    case CP_READY:
        return "ready to run";
    case CP_WAITING:
        return "waiting for ";
    case CP_CLAIMED:
        return "woken from ";
    case CP_SUSPENDED:
        return "yielded, until co_resume";
    case CP_NEW:
        return "not started";
    default:
        return "finished, until co_release";
    }
}

static void describe(struct cp_unwinder *unwinder, struct cp_env *env, const struct cp_coro *co,
                     const struct cp_coro *record, struct cp_sighting *sighting) {
    const struct cp_coro *current;
    cp_glance(&current, &env->thread->current, sizeof current);
    unsigned state = cp_peek(&record->state);
    bool waits = (state == CP_WAITING || state == CP_CLAIMED) && record->kind;
    bool on_cpu = current == co;
    cp_identify(record, &sighting->who);
    sighting->doing = co == cp_self()->resumer ? "making this dump" : activity(state, on_cpu);
    sighting->wait = waits ? record->kind->name : "";
    sighting->waited_ms = waits && !on_cpu ? (uint32_t)(cp_now() / CP_MS) - record->since_ms : 0;
    sighting->trace.depth = 0;

    uintptr_t sp = (uintptr_t)record->sp;
    uintptr_t pc = 0;
    if (state == CP_NEW || state == CP_DONE ||
        (on_cpu && (env == cp_thread.env || !find_blocked(env, &sp, &pc))))
        return;
    if (on_cpu && state == CP_RUNNING)
        sighting->doing = "blocking its thread in the kernel";
    struct cp_frames frames = frames_from(co, record, sp);
    cp_unwind(unwinder, &frames, pc, &sighting->trace);
}

bool cp_sight(struct cp_unwinder *unwinder, struct cp_env *env, const struct cp_coro *co,
              struct cp_sighting *sighting) {
    struct cp_coro record;
    struct cp_coro after;
    cp_glance(&record, co, sizeof record);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++, record = after) {
        if (!record.task && ((record.flags & CP_CARRIER) || !record.fn))
            return false;
        describe(unwinder, env, co, &record, sighting);
        cp_glance(&after, co, sizeof after);
        if (after.sp == record.sp && cp_peek(&after.state) == cp_peek(&record.state))
            return true;
    }
    sighting->trace.depth = 0; /* it keeps moving */
    return true;
}
