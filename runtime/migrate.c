/* Moving a started coroutine to another thread. */
#include "runtime/rcu.h"
#include "runtime/switch.h"

static const struct cp_wait_kind migration = {.name = "migration"};

static void arrive(struct cp_env *env, struct cp_message *message) {
    struct cp_coro *co = caa_container_of(message, struct cp_coro, message);
    const struct cp_driver *driver = co->waiter.data;
    cp_coro_link(env, co);
    cp_count(&env->counters.migrations, 1);
    if (co->task)
        driver->moving(co, true);
    cp_ready_push(co);
    cp_env_has_work(env);
}

/* Runs once the coroutine's context is saved, still inside co_migrate's read section. */
static void depart(struct cp_env *env, struct cp_coro *co) {
    (void)env;
    struct cp_env *target = co->object;
    co->message.deliver = arrive;
    atomic_store_explicit(&co->env, target, memory_order_release);
    cp_chaos_point();
    cp_env_post(target, &co->message);
    cp_rcu_leave();
}

int co_migrate(co_env_id_t to) {
    struct cp_coro *co = cp_self();
    struct cp_env *env = cp_env_of(co);
    if (env && env->id == to)
        return 0;
    if (!env || (co->flags & (CP_MAIN | CP_SHARED)))
        return -EINVAL;
    if (co->no_park)
        return -EBUSY;

    cp_rcu_enter();
    struct cp_env *target = cp_env_find(to);
    if (!target) {
        cp_rcu_leave();
        return -ESRCH;
    }
    if (co->task)
        env->driver->moving(co, false);
    cp_coro_unlink(env, co);
    co->kind = &migration;
    co->object = target;
    co->waiter.data = (void *)(uintptr_t)env->driver; // NOLINT(performance-no-int-to-ptr)
    cp_poke(&co->result, 0);
    cp_poke(&co->state, CP_CLAIMED);
    return cp_switch_via(co, cp_give_way(env, co), depart);
}
