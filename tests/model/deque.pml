/* The deque of pool/backlog.h: its owner pushes with no lock and pops at either end under it,
 * while two thieves take half. The ring is small, so slots are reused. Each task is taken once. */
#define TASKS 4
#define CAPACITY 2

byte slots[CAPACITY], head, tail;
byte taken[TASKS + 1];
bool locked;

inline lock() { atomic { !locked -> locked = true } }

inline take(task) { d_step { assert(task && !taken[task]); taken[task]++ } }

inline pop() {
    if
    :: tail != head ->
        lock();
        if
#ifndef WITHOUT_SECOND_LOOK
        :: tail == head
#endif
        :: else ->
            if
            :: oldest -> take(slots[head % CAPACITY]); head++
            :: else -> take(slots[(tail + CAPACITY - 1) % CAPACITY]); tail--
            fi
        fi;
        locked = false
    :: else
    fi
}

active proctype owner() {
    byte task = 1;
    bool oldest;
    do
    :: task <= TASKS && tail - head < CAPACITY ->
#ifdef WITHOUT_SLOT_BEFORE_TAIL
        tail++; slots[(tail - 1) % CAPACITY] = task;
#else
        slots[tail % CAPACITY] = task; tail++;
#endif
        task++
    :: oldest = false; pop()
    :: oldest = true; pop()
    :: task > TASKS && tail == head -> break
    od;
    lock();
    for (task : 1 .. TASKS) { assert(taken[task] == 1) }
    locked = false
}

active [2] proctype thief() {
    byte first, count, i;
    lock();
    first = head;
    count = (tail - first + 1) / 2;
#ifdef WITHOUT_COPY_BEFORE_HEAD
    head = first + count;
#endif
    do
    :: i < count -> take(slots[(first + i) % CAPACITY]); i++
    :: else -> break
    od;
    head = first + count;
    locked = false
}
