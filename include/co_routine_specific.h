/* libco's variables of which each coroutine has its own copy. C++.
 *
 *   CO_ROUTINE_SPECIFIC(Request, request);
 *   request->id = 7;
 *
 * A copy starts zero-filled and no constructor runs. It is freed when its coroutine or thread ends.
 * The object needs no initialisation, so other static initialisers may use it. */
#ifndef CO_ROUTINE_SPECIFIC_H
#define CO_ROUTINE_SPECIFIC_H

#include "co_routine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As in <copool.h>, whose other names a libco program may be using for itself. */
extern "C" __attribute__((visibility("default"))) int co_key_create(pthread_key_t *key,
                                                                    void (*destroy)(void *));

template <typename Type, typename Tag> class co_routine_specific {
  public:
    Type *operator->() const {
        static const pthread_key_t key = make_key();
        void *copy = co_getspecific(key);
        if (!copy) {
            size_t alignment = alignof(Type) > sizeof(void *) ? alignof(Type) : sizeof(void *);
            check(posix_memalign(&copy, alignment, sizeof(Type)));
            check(co_setspecific(key, memset(copy, 0, sizeof(Type))));
        }
        return static_cast<Type *>(copy);
    }

  private:
    static pthread_key_t make_key() {
        pthread_key_t key;
        check(-co_key_create(&key, free));
        return key;
    }

    /* `->` has no way to fail. */
    static void check(int error) {
        if (!error)
            return;
        fprintf(stderr, "copool: CO_ROUTINE_SPECIFIC: %s\n", strerror(error));
        abort();
    }
};

#define CO_ROUTINE_SPECIFIC(Type, name)                                                            \
    namespace {                                                                                    \
    struct co_specific_tag_##name;                                                                 \
    __attribute__((unused)) co_routine_specific<Type, co_specific_tag_##name> name;                \
    }

#endif
