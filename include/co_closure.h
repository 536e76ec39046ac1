/* libco's closures. C++. Each macro takes up to 7 variables.
 *
 *   co_ref(shared, total, mutex);     an object whose members refer to those variables
 *   co_func(Add, shared, step) {      a class that keeps copies of its variables
 *       shared.total += step;
 *   }
 *   co_func_end;
 *   stCoClosure_t *add = new Add(shared, step);
 *   add->exec(); */
#ifndef CO_CLOSURE_H
#define CO_CLOSURE_H

struct stCoClosure_t {
    virtual void exec() = 0;
    virtual ~stCoClosure_t() {}
};

/* CO_EACH(f, owner, a, b) is f(owner, a) f(owner, b). */
#define CO_EACH(f, ...)                                                                            \
    CO_EACH_PICK(__VA_ARGS__, CO_EACH_7, CO_EACH_6, CO_EACH_5, CO_EACH_4, CO_EACH_3, CO_EACH_2,    \
                 CO_EACH_1, CO_EACH_0, unused)                                                     \
    (f, __VA_ARGS__)
#define CO_EACH_PICK(owner, a, b, c, d, e, f, g, chosen, ...) chosen
#define CO_EACH_0(f, owner)
#define CO_EACH_1(f, owner, x) f(owner, x)
#define CO_EACH_2(f, owner, x, ...) f(owner, x) CO_EACH_1(f, owner, __VA_ARGS__)
#define CO_EACH_3(f, owner, x, ...) f(owner, x) CO_EACH_2(f, owner, __VA_ARGS__)
#define CO_EACH_4(f, owner, x, ...) f(owner, x) CO_EACH_3(f, owner, __VA_ARGS__)
#define CO_EACH_5(f, owner, x, ...) f(owner, x) CO_EACH_4(f, owner, __VA_ARGS__)
#define CO_EACH_6(f, owner, x, ...) f(owner, x) CO_EACH_5(f, owner, __VA_ARGS__)
#define CO_EACH_7(f, owner, x, ...) f(owner, x) CO_EACH_6(f, owner, __VA_ARGS__)

/* A variable's type needs a name outside the class, where a member has not yet hidden it. */
#define CO_CLOSURE_TYPE(owner, x) typedef __typeof__(x) co_type_##owner##_##x;
#define CO_CLOSURE_REFERENCE(owner, x) co_type_##owner##_##x &x;
#define CO_CLOSURE_COPY(owner, x) co_type_##owner##_##x x;
#define CO_CLOSURE_VALUE(owner, x) x,
#define CO_CLOSURE_PARAMETER(owner, x) const co_type_##owner##_##x &co_from_##x,
#define CO_CLOSURE_INITIALISER(owner, x) , x(co_from_##x)

#define co_ref(name, ...)                                                                          \
    CO_EACH(CO_CLOSURE_TYPE, name, ##__VA_ARGS__)                                                  \
    struct co_refs_##name {                                                                        \
        CO_EACH(CO_CLOSURE_REFERENCE, name, ##__VA_ARGS__)                                         \
    } name = {CO_EACH(CO_CLOSURE_VALUE, name, ##__VA_ARGS__)};

#define co_func(Name, ...)                                                                         \
    CO_EACH(CO_CLOSURE_TYPE, Name, ##__VA_ARGS__)                                                  \
    class Name : public stCoClosure_t {                                                            \
      public:                                                                                      \
        CO_EACH(CO_CLOSURE_COPY, Name, ##__VA_ARGS__)                                              \
        Name(CO_EACH(CO_CLOSURE_PARAMETER, Name, ##__VA_ARGS__) int = 0)                           \
            : stCoClosure_t() CO_EACH(CO_CLOSURE_INITIALISER, Name, ##__VA_ARGS__) {}              \
        void exec() override

#define co_func_end }

#endif
