#include "runtime/diag/overflow.h"

#include "arch/frame.h"
#include "runtime/diag/sighting.h"
#include "runtime/memory.h"
#include "runtime/share.h"

#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SIGNAL_STACK_SIZE = 64 << 10, LEAST_SIGNAL_FRAME = 8 << 10 };

static const struct sigaction default_action = {.sa_handler = SIG_DFL};

/* Is `address` in the guard of the coroutine's stack, or less than `margin` above it? */
static bool overflowed(const struct cp_coro *co, uintptr_t address, size_t margin) {
    if ((co->flags & CP_MAIN) || ((co->flags & CP_SHARED) && co->share->occupant != co))
        return false;
    size_t size;
    uintptr_t guard = (uintptr_t)cp_coro_stack(co, &size) - CP_STACK_GUARD;
    return address - guard < CP_STACK_GUARD + margin;
}

/* A switch saves registers on a stack after its coroutine has ceased to be the current one. */
static const struct cp_coro *find_culprit(struct cp_env *env, uintptr_t address, size_t margin) {
    if (overflowed(cp_thread.current, address, margin))
        return cp_thread.current;
    struct cp_coro *co;
    cds_list_for_each_entry (co, &env->coros, sibling) {
        if (overflowed(co, address, margin))
            return co;
    }
    return NULL;
}

/* Straight to stderr: the host's log function may need a lock that the coroutine holds. */
static void report(const struct cp_coro *co) {
    struct cp_identity who;
    char label[CP_LABEL_SIZE];
    char line[CP_LABEL_SIZE + 256];
    size_t size;
    cp_identify(co, &who);
    cp_coro_stack(co, &size);
    bool shared = co->flags & CP_SHARED;
    const char *cure = who.task ? "COPOOL_STACK_SIZE, or the stack_size option of its spawn or pool"
                       : shared ? "the stack_size given to co_alloc_sharestack"
                                : "stack_size in the stCoRoutineAttr_t given to co_create";
    int length =
        snprintf(line, sizeof line,
                 "copool: stack overflow: %s has used up its %sstack of %zu KiB (%zu "
                 "bytes). Raise %s\n",
                 cp_label(&who, false, label), shared ? "share " : "", size >> 10, size, cure);
    (void)syscall(SYS_write, STDERR_FILENO, line, length);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    /* With no address, the kernel may have found no room for another signal's frame. */
    bool no_address = info->si_code == SI_KERNEL;
    uintptr_t address =
        no_address ? CP_INTERRUPTED_SP((ucontext_t *)context) : (uintptr_t)info->si_addr;
    size_t margin = no_address ? CP_MAX(getauxval(AT_MINSIGSTKSZ), LEAST_SIGNAL_FRAME + 0UL) : 0;
    bool fault = info->si_code > 0;
    const struct cp_coro *co =
        fault && cp_thread.env ? find_culprit(cp_thread.env, address, margin) : NULL;
    if (co)
        report(co);
    /* A faulting instruction runs again, and leaves a core file as if there were no handler. */
    (void)sigaction(signal, &default_action, NULL);
    if (!fault || no_address)
        (void)raise(signal);
}

static struct sigaction present_action(void) {
    struct sigaction action = default_action;
    (void)sigaction(SIGSEGV, NULL, &action);
    return action;
}

static stack_t present_stack(void) {
    stack_t stack = {0};
    (void)sigaltstack(NULL, &stack);
    return stack;
}

/* Valgrind must not know it for a stack: it misses the return from a handler, takes the thread's
 * next large frame for a switch, and reports each write to that frame. */
static char *take_signal_stack(struct cp_arena **arena) {
    return cp_on_valgrind() ? cp_alloc(SIGNAL_STACK_SIZE) : cp_stack_take(SIGNAL_STACK_SIZE, arena);
}

static void give_signal_stack(struct cp_arena *arena, char *stack) {
    if (cp_on_valgrind())
        cp_free(stack, SIGNAL_STACK_SIZE);
    else
        cp_stack_give(arena, stack);
}

void cp_overflow_arm(struct cp_env *env) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    pthread_mutex_lock(&cp_envs_lock);
    if (present_action().sa_handler == SIG_DFL)
        (void)sigaction(SIGSEGV, &action, NULL);
    pthread_mutex_unlock(&cp_envs_lock);
    if (present_action().sa_sigaction != on_fault || !(present_stack().ss_flags & SS_DISABLE))
        return;
    struct cp_observed *own = &env->observed;
    own->signal_stack = take_signal_stack(&own->signal_arena);
    if (own->signal_stack)
        (void)sigaltstack(&(stack_t){.ss_sp = own->signal_stack, .ss_size = SIGNAL_STACK_SIZE},
                          NULL);
}

void cp_overflow_disarm(struct cp_env *env) {
    struct cp_observed *own = &env->observed;
    if (own->signal_stack && (present_stack().ss_sp != own->signal_stack ||
                              sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0))
        give_signal_stack(own->signal_arena, own->signal_stack);
    pthread_mutex_lock(&cp_envs_lock);
    if (!cp_env_after(NULL) && present_action().sa_sigaction == on_fault)
        (void)sigaction(SIGSEGV, &default_action, NULL);
    pthread_mutex_unlock(&cp_envs_lock);
}
