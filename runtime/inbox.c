/* An env's inbox: any thread enqueues, and the env's own thread delivers. */
#include "runtime/env.h"

#include "runtime/rcu.h"

#include <sys/syscall.h>
#include <unistd.h>

void cp_env_ring_sleeper(struct cp_env *env) {
    unsigned asleep = CP_ASLEEP;
    if (!atomic_compare_exchange_strong(&env->inbox.doze, &asleep, CP_RUNG))
        return;
    cp_chaos_point();
    int saved = errno;
    const uint64_t one = 1;
    (void)syscall(SYS_write, env->inbox.event_fd, &one, sizeof one);
    errno = saved;
}

void cp_env_post(struct cp_env *env, struct cp_message *message) {
    cp_message_enqueue(&env->inbox.queue, message);
    cp_chaos_point();
    cp_env_ring(env);
}

int cp_env_send(co_env_id_t id, struct cp_message *message) {
    cp_rcu_enter();
    struct cp_env *env = cp_env_find(id);
    cp_chaos_point();
    if (env)
        cp_env_post(env, message);
    cp_rcu_leave();
    return env ? 0 : -ESRCH;
}

bool cp_env_has_mail(struct cp_env *env) {
    return !cp_queue_empty(&env->inbox.queue) || !cp_queue_empty(&env->received);
}

bool cp_env_receive(struct cp_env *env) {
    bool any = false;
    cp_prefetch_to_write(env->last_item);
    cp_queue_splice(&env->received, &env->inbox.queue);
    for (struct cp_message *message; (message = cp_message_dequeue(&env->received)); any = true)
        message->deliver(env, message);
    return any;
}
