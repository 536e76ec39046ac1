#include "runtime/io/address_wait.h"

#include "runtime/io/survivors.h"

#include <semaphore.h>
#include <string.h>

enum { BUCKET_BITS = 10, BUCKETS = 1 << BUCKET_BITS, WORD = 32 };

/* cp_lock_for(bucket) guards the queue. */
static struct bucket {
    struct cp_waitq queue;
    atomic_uint waiters;
} buckets[BUCKETS];

static struct {
    struct cp_spinlock starting;
    atomic_bool started;
    atomic_bool rung; /* `bell` has been posted */
    sem_t bell;
    atomic_uint notified[BUCKETS / WORD]; /* a bit for each bucket */
    _Atomic uint64_t signals;             /* bit 0 is signal 1 */
} relay;

static size_t index_of(const void *address) {
    return (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS);
}

/* The queues name coroutines of threads that are gone, and so is the relay. */
static void after_fork(void) {
    for (size_t i = 0; i < BUCKETS; i++)
        if (cp_peek(&buckets[i].waiters))
            memset(&buckets[i], 0, sizeof buckets[i]);
    cp_poke(&relay.started, false);
    cp_spin_unlock(&relay.starting);
    cp_wake_survivors(cp_address_withdraw, 0);
}

static void watch_forks(void) {
    (void)pthread_atfork(NULL, NULL, after_fork);
}

static void set_up(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
}

static void take_out(struct bucket *bucket, struct cp_waiter *waiter) {
    if (cp_waitq_remove(&bucket->queue, waiter))
        cp_count(&bucket->waiters, -1);
}

bool cp_address_enter(struct cp_coro *co, const struct cp_address_kind *kind, void *address,
                      void *data) {
    set_up();
    struct bucket *bucket = &buckets[index_of(address)];
    cp_spin_lock(cp_lock_for(bucket));
    /* Count the waiter before looking at the object. Pairs with the write-then-load in
     * cp_address_notify; otherwise each side can miss the other. */
    atomic_fetch_add(&bucket->waiters, 1);
    bool waits = !kind->available || !kind->available(address, data);
    if (waits) {
        cp_wait_begin(co, &kind->wait, address);
        co->waiter.data = data;
        cp_waitq_push(&bucket->queue, &co->waiter);
    } else {
        cp_count(&bucket->waiters, -1);
    }
    cp_spin_unlock(cp_lock_for(bucket));
    return waits;
}

void cp_address_withdraw(struct cp_coro *co) {
    struct bucket *bucket = &buckets[index_of(co->object)];
    cp_spin_lock(cp_lock_for(bucket));
    take_out(bucket, &co->waiter);
    cp_spin_unlock(cp_lock_for(bucket));
}

void cp_address_pass_on(struct cp_coro *co) {
    cp_address_wake(co->object, 1);
}

/* Which waiters to wake: `most` of those at `address`, or, with no address, the available ones. */
struct choice {
    const void *address;
    size_t most;
    const void *latest; /* the address of the last one that was claimed */
    size_t claimed;     /* in a row, at that address */
};

static bool is_chosen(const struct choice *choice, const struct cp_waiter *waiter) {
    const struct cp_coro *co = waiter->co;
    if (choice->address)
        return co->object == choice->address;
    const struct cp_address_kind *kind = (const struct cp_address_kind *)co->kind;
    size_t served = co->object == choice->latest ? choice->claimed : 0;
    return kind->available && kind->available(co->object, waiter->data) > served;
}

static CP_NOINLINE void wake_chosen(struct bucket *bucket, struct choice choice) {
    struct cp_waiter *claimed = NULL;
    struct cp_waiter **end = &claimed;
    cp_spin_lock(cp_lock_for(bucket));
    struct cp_waiter *next = bucket->queue.first;
    for (unsigned left = cp_peek(&bucket->waiters); left > 0 && choice.most > 0; left--) {
        struct cp_waiter *waiter = next;
        next = waiter->next;
        if (!is_chosen(&choice, waiter))
            continue;
        take_out(bucket, waiter);
        if (!cp_wait_claim(waiter->co))
            continue;
        choice.claimed = (waiter->co->object == choice.latest ? choice.claimed : 0) + 1;
        choice.latest = waiter->co->object;
        choice.most--;
        *end = waiter;
        end = &waiter->prev; /* the chain that cp_wait_wake_all follows */
    }
    *end = NULL;
    cp_spin_unlock(cp_lock_for(bucket));
    cp_wait_wake_all(claimed, 0);
}

void cp_address_wake(const void *address, size_t most) {
    struct bucket *bucket = &buckets[index_of(address)];
    if (cp_peek(&bucket->waiters)) /* the object's own mutex orders this after a waiter's entry */
        wake_chosen(bucket, (struct choice){.address = address, .most = most});
}

static void accept_signals(uint64_t signals) {
    sigset_t set;
    sigemptyset(&set);
    for (; signals; signals &= signals - 1)
        sigaddset(&set, __builtin_ctzll(signals) + 1);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void *run_relay(void *unused) {
    for (uint64_t accepted = 0;; (void)sem_wait(&relay.bell)) {
        /* Clear `rung` before reading the news: what comes later then rings again. */
        atomic_store(&relay.rung, false);
        if (accepted != atomic_load(&relay.signals)) {
            accepted = atomic_load(&relay.signals);
            accept_signals(accepted);
        }
        for (size_t word = 0; word < BUCKETS / WORD; word++) {
            if (!atomic_load(&relay.notified[word]))
                continue;
            for (unsigned bits = atomic_exchange(&relay.notified[word], 0); bits; bits &= bits - 1)
                wake_chosen(&buckets[word * WORD + (size_t)__builtin_ctz(bits)],
                            (struct choice){.most = SIZE_MAX});
        }
    }
    return unused;
}

static void ring(void) {
    int saved = errno;
    if (atomic_load(&relay.started) && !atomic_exchange(&relay.rung, true))
        sem_post(&relay.bell);
    errno = saved;
}

int cp_relay_start(void) {
    if (atomic_load(&relay.started))
        return 0;
    set_up();
    int error = 0;
    cp_spin_lock(&relay.starting);
    if (!atomic_load(&relay.started)) {
        sem_init(&relay.bell, 0, 0);
        error = cp_thread_start("copool-relay", run_relay, NULL);
        atomic_store(&relay.started, !error);
        ring(); /* for news that came while it was starting */
    }
    cp_spin_unlock(&relay.starting);
    return error ? -EAGAIN : 0;
}

void cp_address_notify(const void *address) {
    size_t index = index_of(address);
    if (!atomic_load(&buckets[index].waiters))
        return;
    atomic_fetch_or(&relay.notified[index / WORD], 1U << index % WORD);
    ring();
}

void cp_relay_accept(int signal) {
    uint64_t bit = UINT64_C(1) << (signal - 1);
    if (!(atomic_fetch_or(&relay.signals, bit) & bit))
        ring();
}
