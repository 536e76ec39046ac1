/* gethostbyname and its kin. Each becomes libc's reentrant call, on a job's own buffer. */
#include "runtime/hook/hook.h"
#include "runtime/io/offload.h"
#include "runtime/io/resolve.h"
#include "runtime/memory.h"

#include <string.h>

#define REENTRANT struct hostent *host, char *buffer, size_t size, struct hostent **found, int *why

CP_IMPORT(int, gethostbyname_r, (const char *name, REENTRANT));
CP_IMPORT(int, gethostbyname2_r, (const char *name, int family, REENTRANT));
CP_IMPORT(int, gethostbyaddr_r, (const void *address, socklen_t length, int family, REENTRANT));

struct question {
    enum { BY_NAME, BY_NAME_AND_FAMILY, BY_ADDRESS } form;
    const void *key;
    size_t length;
    int family;
};

struct lookup {
    struct cp_job job;
    struct question question; /* about `key` */
    struct hostent host, *found;
    char *buffer;
    size_t size;
    int status, why, error; /* libc's result, h_errno and errno */
    _Alignas(max_align_t) char key[];
};

/* What the calls that are not reentrant return. */
struct storage {
    struct cp_local local;
    struct hostent host;
    char *buffer;
    size_t size;
};

static int ask_libc(const struct question *question, REENTRANT) {
    const void *key = question->key;
    if (question->form == BY_NAME)
        return CP_REAL(gethostbyname_r)(key, host, buffer, size, found, why);
    if (question->form == BY_NAME_AND_FAMILY)
        return CP_REAL(gethostbyname2_r)(key, question->family, host, buffer, size, found, why);
    return CP_REAL(gethostbyaddr_r)(key, (socklen_t)question->length, question->family, host,
                                    buffer, size, found, why);
}

static void run(struct cp_job *job) {
    struct lookup *lookup = (struct lookup *)job;
    do {
        cp_free(lookup->buffer, lookup->size);
        lookup->size = CP_MAX(2 * lookup->size, 1024);
        lookup->buffer = cp_alloc(lookup->size);
        lookup->why = NETDB_INTERNAL;
        lookup->status = errno = ENOMEM;
        if (lookup->buffer)
            lookup->status = ask_libc(&lookup->question, &lookup->host, lookup->buffer,
                                      lookup->size, &lookup->found, &lookup->why);
    } while (lookup->status == ERANGE && lookup->why == NETDB_INTERNAL);
    lookup->error = errno;
}

static void discard(struct cp_job *job) {
    struct lookup *lookup = (struct lookup *)job;
    cp_free(lookup->buffer, lookup->size);
}

static int fail(int error, int *why) {
    *why = NETDB_INTERNAL;
    errno = error;
    return error;
}

/* Returns what a reentrant call does. If it has found the host, the caller frees *answer. */
static int look_up(const struct question *question, struct lookup **answer, int *why) {
    static const struct cp_job_type type = {CP_LANE_LOOKUP, CP_STOP_ANY_TIME, run, discard,
                                            CP_JOB_WAITS("host look-up")};
    *answer = NULL;
    struct lookup *lookup = cp_job_create(&type, sizeof *lookup + question->length);
    if (!lookup)
        return fail(ENOMEM, why);
    lookup->question = *question;
    lookup->question.key = memcpy(lookup->key, question->key, question->length);

    int saved = errno;
    int error = 0;
    if (cp_hooked() && (question->form == BY_ADDRESS || !cp_is_address(lookup->key)))
        error = cp_job_run(&lookup->job);
    else
        cp_job_run_here(&lookup->job);
    errno = saved;
    if (!error && lookup->found) {
        *answer = lookup;
        return 0;
    }
    int status = error ? fail(-error, why) : lookup->status;
    if (!error) {
        *why = lookup->why;
        errno = status ? lookup->error : saved;
    }
    cp_job_free(&lookup->job);
    return status;
}

/* Copying into the caller's buffer */

struct room {
    char *next;
    size_t left;
    bool overflowed;
};

static void *put(struct room *room, const void *bytes, size_t size) {
    size_t gap = -(uintptr_t)room->next % sizeof(void *);
    room->overflowed |= gap + size > room->left;
    if (room->overflowed)
        return NULL;
    char *place = room->next + gap;
    room->next = place + size;
    room->left -= gap + size;
    return memcpy(place, bytes, size);
}

/* A `length` of 0 means strings. */
static char **put_list(struct room *room, char *const *list, size_t length) {
    size_t count = 0;
    while (list[count])
        count++;
    char **copy = put(room, list, (count + 1) * sizeof *list);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = put(room, list[i], length ? length : strlen(list[i]) + 1);
    return copy;
}

static int answer_in_buffer(struct question question, REENTRANT) {
    if (!cp_hooked())
        return ask_libc(&question, host, buffer, size, found, why);
    *found = NULL;
    struct lookup *lookup;
    int status = look_up(&question, &lookup, why);
    if (!lookup)
        return status;
    struct room room = {buffer, size, false};
    *host = lookup->host;
    host->h_name = put(&room, host->h_name, strlen(host->h_name) + 1);
    host->h_aliases = put_list(&room, host->h_aliases, 0);
    host->h_addr_list = put_list(&room, host->h_addr_list, (size_t)host->h_length);
    cp_job_free(&lookup->job);
    if (room.overflowed)
        return fail(ERANGE, why);
    *found = host;
    *why = NETDB_SUCCESS;
    return 0;
}

/* Keeping it for the coroutine */

static void free_storage(struct cp_local *local) {
    struct storage *storage = caa_container_of(local, struct storage, local);
    cp_free(storage->buffer, storage->size);
    cp_free(storage, sizeof *storage);
}

static struct storage *storage_of(struct cp_coro *co) {
    struct cp_local *local = cp_local_find(co, free_storage);
    if (local)
        return caa_container_of(local, struct storage, local);
    struct storage *storage = cp_zalloc(sizeof *storage);
    if (storage)
        cp_local_add(co, &storage->local, free_storage);
    return storage;
}

static struct hostent *answer_in_storage(struct question question) {
    struct storage *storage = storage_of(cp_thread.current);
    struct lookup *lookup = NULL;
    if (storage)
        look_up(&question, &lookup, &h_errno);
    else
        fail(ENOMEM, &h_errno);
    if (!lookup)
        return NULL;
    cp_free(storage->buffer, storage->size);
    storage->host = lookup->host;
    storage->buffer = lookup->buffer;
    storage->size = lookup->size;
    lookup->buffer = NULL;
    cp_job_free(&lookup->job);
    return &storage->host;
}

/* Also under a pthread lock, where the call blocks: libc's storage is the whole process's. */
static bool has_storage(void) {
    return cp_thread.current && (cp_thread.current->flags & CP_HOOKS);
}

static struct question by_name(const char *name) {
    return (struct question){BY_NAME, name, strlen(name) + 1, AF_INET};
}

static struct question by_name_and_family(const char *name, int family) {
    return (struct question){BY_NAME_AND_FAMILY, name, strlen(name) + 1, family};
}

static struct question by_address(const void *address, socklen_t length, int family) {
    return (struct question){BY_ADDRESS, address, length, family};
}

CP_HOOK(struct hostent *, gethostbyname, (const char *name)) {
    return has_storage() && name ? answer_in_storage(by_name(name)) : CP_REAL(gethostbyname)(name);
}

CP_HOOK(struct hostent *, gethostbyname2, (const char *name, int family)) {
    return has_storage() && name ? answer_in_storage(by_name_and_family(name, family))
                                 : CP_REAL(gethostbyname2)(name, family);
}

CP_HOOK(struct hostent *, gethostbyaddr, (const void *address, socklen_t length, int family)) {
    return has_storage() && address ? answer_in_storage(by_address(address, length, family))
                                    : CP_REAL(gethostbyaddr)(address, length, family);
}

CP_EXPORT(int, gethostbyname_r, (const char *name, REENTRANT)) {
    return answer_in_buffer(by_name(name), host, buffer, size, found, why);
}

CP_EXPORT(int, gethostbyname2_r, (const char *name, int family, REENTRANT)) {
    return answer_in_buffer(by_name_and_family(name, family), host, buffer, size, found, why);
}

CP_EXPORT(int, gethostbyaddr_r, (const void *address, socklen_t length, int family, REENTRANT)) {
    return answer_in_buffer(by_address(address, length, family), host, buffer, size, found, why);
}
