/* All envs of the process: a list under a lock, and a table by id that senders read under RCU. */
#include "runtime/env.h"

enum { BUCKETS = 1024 }; /* ids count up, so they spread evenly */

pthread_mutex_t cp_envs_lock = PTHREAD_MUTEX_INITIALIZER;
static CDS_LIST_HEAD(cp_env_list); /* the gdb script starts here */

static _Atomic(struct cp_env *) buckets[BUCKETS];
static co_env_id_t last_id;

void cp_env_publish(struct cp_env *env) {
    pthread_mutex_lock(&cp_envs_lock);
    env->id = ++last_id;
    cds_list_add_tail(&env->peer, &cp_env_list);
    _Atomic(struct cp_env *) *bucket = &buckets[env->id % BUCKETS];
    cp_poke(&env->next_in_bucket, cp_peek(bucket));
    atomic_store_explicit(bucket, env, memory_order_release);
    pthread_mutex_unlock(&cp_envs_lock);
}

void cp_env_unpublish(struct cp_env *env) {
    _Atomic(struct cp_env *) *link = &buckets[env->id % BUCKETS];
    while (cp_peek(link) && cp_peek(link) != env)
        link = &cp_peek(link)->next_in_bucket;
    if (cp_peek(link))
        atomic_store_explicit(link, cp_peek(&env->next_in_bucket), memory_order_release);
}

struct cp_env *cp_env_find(co_env_id_t id) {
    struct cp_env *env = atomic_load_explicit(&buckets[id % BUCKETS], memory_order_acquire);
    while (env && env->id != id)
        env = atomic_load_explicit(&env->next_in_bucket, memory_order_acquire);
    return env;
}

struct cp_env *cp_env_after(struct cp_env *env) {
    struct cds_list_head *next = env ? env->peer.next : cp_env_list.next;
    return next == &cp_env_list ? NULL : cds_list_entry(next, struct cp_env, peer);
}

void cp_env_each(void (*visit)(struct cp_env *env, void *arg), void *arg) {
    pthread_mutex_lock(&cp_envs_lock);
    for (struct cp_env *env = NULL; (env = cp_env_after(env));)
        visit(env, arg);
    pthread_mutex_unlock(&cp_envs_lock);
}
