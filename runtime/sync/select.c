/* Select holds one channel's lock at a time. If a case becomes ready while it is joining the
 * queues, it claims itself, leaves them and starts again. */
#include "runtime/sync/split.h"

#include <string.h>

enum { MAX_CASES = 1 << 24 };

struct selection {
    size_t joined;
    struct cp_chan_case cases[]; /* followed by copies of the items that lie on a share stack */
};

/* Holding the lock. A waiter on the other side may turn out to be claimed already. */
static bool may_be_ready(const struct co_chan *chan, bool send, const struct cp_coro *self) {
    if (chan->closed || (send ? chan->count < chan->capacity : chan->count > 0))
        return true;
    const struct cp_waiter *first = chan->waiters[!send].first;
    for (const struct cp_waiter *waiter = first; waiter;
         waiter = waiter->next == first ? NULL : waiter->next)
        if (waiter->co != self)
            return true;
    return false;
}

/* One of the ready cases, each as likely as any other; or -EAGAIN. */
static int pick(const struct cp_coro *self, const co_case_t *cases, size_t count) {
    int picked = -EAGAIN;
    uint32_t ready = 0;
    for (size_t i = 0; i < count; i++) {
        struct co_chan *chan = cases[i].chan;
        if (!chan)
            continue;
        cp_chan_lock(chan);
        bool candidate = may_be_ready(chan, cases[i].send, self);
        cp_spin_unlock(&chan->lock);
        if (candidate && !cp_random(&cp_thread.random, ++ready))
            picked = (int)i;
    }
    return picked;
}

static int try_cases(const struct cp_coro *self, co_case_t *cases, size_t count) {
    int index;
    while ((index = pick(self, cases, count)) >= 0) {
        co_case_t *chosen = &cases[index];
        int result = chosen->send ? co_chan_try_send(chosen->chan, chosen->item)
                                  : co_chan_try_recv(chosen->chan, chosen->item);
        if (result != -EAGAIN) {
            chosen->result = result;
            break;
        }
    }
    return index;
}

static void withdraw(struct cp_coro *co) {
    struct selection *selection = co->object;
    for (struct cp_chan_case *it = selection->cases; it < selection->cases + selection->joined;
         it++)
        if (it->chan)
            cp_chan_withdraw(it->chan, it->send, &it->waiter);
    selection->joined = 0;
}

static const struct cp_wait_kind selecting = {
    .name = "select", .interruptible = true, .many = true, .lingers = true, .withdraw = withdraw};

static size_t copy_size(const struct cp_coro *co, const co_case_t *option) {
    bool copied = (co->flags & CP_SHARED) && option->chan && cp_on_share_stack(co, option->item);
    return copied ? option->chan->item_size : 0;
}

static struct selection *prepare(struct cp_coro *co, const co_case_t *cases, size_t count) {
    size_t size = sizeof(struct selection) + count * sizeof(struct cp_chan_case);
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(size, copy_size(co, &cases[i]), &size))
            return NULL;
    struct selection *selection = cp_scratch(co, size);
    if (!selection)
        return NULL;
    selection->joined = 0;
    char *copy = (char *)(selection->cases + count);
    for (size_t i = 0; i < count; i++) {
        size_t copied = copy_size(co, &cases[i]);
        selection->cases[i] =
            (struct cp_chan_case){{.co = co, .data = copied ? copy : cases[i].item},
                                  cases[i].chan,
                                  copied,
                                  (int)i,
                                  cases[i].send};
        if (copied && cases[i].send)
            memcpy(copy, cases[i].item, copied);
        copy += copied;
    }
    return selection;
}

/* Returns the wait's result, or -EAGAIN if a case became ready first. */
static int await(struct cp_coro *co, struct selection *selection, size_t count) {
    cp_wait_begin(co, &selecting, selection);
    for (struct cp_chan_case *it = selection->cases; it < selection->cases + count; it++) {
        struct co_chan *chan = it->chan;
        if (chan) {
            cp_chan_lock(chan);
            bool ready = may_be_ready(chan, it->send, co);
            if (!ready)
                cp_waitq_push(&chan->waiters[it->send], &it->waiter);
            cp_spin_unlock(&chan->lock);
            cp_chaos_point();
            if (ready && !cp_wait_claim(co))
                break;
            if (ready) {
                withdraw(co);
                cp_poke(&co->state, CP_RUNNING);
                return -EAGAIN;
            }
        }
        selection->joined++;
    }
    return cp_wait_park(co, CO_NEVER);
}

static bool valid(const co_case_t *cases, size_t count) {
    if ((!cases && count) || count > MAX_CASES)
        return false;
    for (size_t i = 0; i < count; i++)
        if (cases[i].chan && cases[i].send && !cases[i].item && cases[i].chan->item_size)
            return false;
    return true;
}

int co_chan_select(co_case_t *cases, size_t count) {
    struct cp_coro *co = cp_self();
    int result = valid(cases, count) ? cp_wait_tick(co, true) : -EINVAL;
    if (result)
        return result;
    struct selection *selection;
    do {
        if ((result = try_cases(co, cases, count)) >= 0)
            return result;
        if (!(selection = prepare(co, cases, count)))
            return -ENOMEM;
    } while ((result = await(co, selection, count)) == -EAGAIN);
    if (result < 0)
        return result;

    int index = result / 2;
    const struct cp_chan_case *chosen = &selection->cases[index];
    bool closed = result == cp_case_result(index, true);
    cases[index].result = closed ? -EPIPE : 0;
    if (!closed && !chosen->send && chosen->copied)
        memcpy(cases[index].item, chosen->waiter.data, chosen->copied);
    return index;
}
