/* Tells the sanitizers and valgrind about stacks, switches and handoffs. Empty in other builds. */
#ifndef CP_RUNTIME_ANNOTATE_H
#define CP_RUNTIME_ANNOTATE_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#ifndef __has_feature
#define __has_feature(x) 0 // NOLINT(bugprone-reserved-identifier)
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define CP_ASAN 1
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define CP_TSAN 1
#include <sanitizer/tsan_interface.h>
#endif
#ifdef CP_VALGRIND
#include <valgrind/memcheck.h>
#endif

#if defined(CP_ASAN) || defined(CP_TSAN) || defined(CP_VALGRIND)
#define CP_CHECKED 1 /* records are not recycled, so that a use after free shows */
#endif

#define CP_NOTE static inline __attribute__((always_inline, unused))

CP_NOTE bool cp_on_valgrind(void) {
#ifdef CP_VALGRIND
    return RUNNING_ON_VALGRIND;
#else
    return false;
#endif
}

/* For a handler that may run on any thread. With SA_ONSTACK, valgrind does not grow the main
 * thread's stack for the signal's frame, even if there is no other stack, and ends the process. */
CP_NOTE int cp_on_signal_stack(void) {
    return cp_on_valgrind() ? 0 : SA_ONSTACK;
}

/* ThreadSanitizer runs a signal's handler only once the thread is back from a raw system call. */
CP_NOTE bool cp_signals_deferred(void) {
#ifdef CP_TSAN
    return true;
#else
    return false;
#endif
}

/* What the tools know of one coroutine. */
struct cp_notes {
#ifdef CP_ASAN
    void *fake_stack;
    const void *bottom;
    size_t size;
    struct cp_notes *came_from;
#elif defined(CP_TSAN)
    void *fiber;
#else
    char unused;
#endif
};

/* A stack is handed out, or comes back. The id is valgrind's. */
CP_NOTE unsigned cp_note_stack(char *stack, size_t size) {
    (void)stack, (void)size;
#ifdef CP_VALGRIND
    return VALGRIND_STACK_REGISTER(stack, stack + size);
#else
    return 0;
#endif
}

CP_NOTE void cp_note_stack_gone(unsigned id) {
    (void)id;
#ifdef CP_VALGRIND
    VALGRIND_STACK_DEREGISTER(id);
#endif
}

/* A mapping of stacks, whose contents keep heap blocks alive. */
CP_NOTE void cp_note_mapping(void *base, size_t size, bool mapped) {
    (void)base, (void)size, (void)mapped;
#ifdef CP_ASAN
    if (mapped)
        __lsan_register_root_region(base, size);
    else
        __lsan_unregister_root_region(base, size);
#endif
}

/* Frames here are about to be read as plain bytes. */
CP_NOTE void cp_note_plain_bytes(void *start, size_t size) {
    (void)start, (void)size;
#ifdef CP_ASAN
    ASAN_UNPOISON_MEMORY_REGION(start, size);
#endif
}

/* Whatever frames were here are gone, and the bytes may be written. */
CP_NOTE void cp_note_frames_gone(void *start, size_t size) {
    cp_note_plain_bytes(start, size);
#ifdef CP_VALGRIND
    (void)VALGRIND_MAKE_MEM_UNDEFINED(start, size);
#endif
}

CP_NOTE void cp_note_thread(struct cp_notes *main) {
    (void)main;
#ifdef CP_TSAN
    main->fiber = __tsan_get_current_fiber();
#endif
}

/* The coroutine's context will not be continued. */
CP_NOTE void cp_note_context_gone(struct cp_notes *notes) {
    (void)notes;
#ifdef CP_TSAN
    if (notes->fiber)
        __tsan_destroy_fiber(notes->fiber);
    notes->fiber = NULL;
#endif
}

CP_NOTE void cp_note_context(struct cp_notes *notes, char *stack, size_t size) {
    (void)stack, (void)size;
    cp_note_context_gone(notes);
#ifdef CP_ASAN
    *notes = (struct cp_notes){.bottom = stack, .size = size};
#elif defined(CP_TSAN)
    notes->fiber = __tsan_create_fiber(0);
#endif
}

/* Just before a switch. `last`: `from` has ended. */
CP_NOTE void cp_note_switch(struct cp_notes *from, struct cp_notes *to, bool last) {
    (void)from, (void)to, (void)last;
#ifdef CP_ASAN
    to->came_from = from->size ? NULL : from; /* ASan tells a main context's bounds on arrival */
    __sanitizer_start_switch_fiber(last ? NULL : &from->fake_stack, to->bottom, to->size);
#elif defined(CP_TSAN)
    __tsan_switch_to_fiber(to->fiber, 0);
#endif
}

/* First thing after a switch. */
CP_NOTE void cp_note_arrival(struct cp_notes *notes) {
    (void)notes;
#ifdef CP_ASAN
    struct cp_notes *main = notes->came_from;
    __sanitizer_finish_switch_fiber(notes->fake_stack, main ? &main->bottom : NULL,
                                    main ? &main->size : NULL);
#endif
}

/* An ordering that liburcu provides, out of ThreadSanitizer's sight. */
CP_NOTE void cp_note_release(void *token) {
    (void)token;
#ifdef CP_TSAN
    __tsan_release(token);
#endif
}

CP_NOTE void cp_note_acquire(void *token) {
    (void)token;
#ifdef CP_TSAN
    __tsan_acquire(token);
#endif
}

#endif
