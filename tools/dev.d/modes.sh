# shellcheck shell=bash
# What each mode of `tools/dev test` needs, builds and runs.

# The slowest come first, so that a run of all keeps every core busy to its end.
modes=(valgrind install aarch64 tsan asan coverage clang faults i386 stress no-jemalloc no-hooks demo
    model)

packages_of() {
    case $1 in
    default) echo "${test_packages[*]} $(perf_package)" ;;
    demo) echo redis-tools ;;
    model) echo spin ;;
    stress) echo clang libclang-rt-dev ;;
    install) echo git cmake libcriterion-dev ;;
    lint) echo "${lint_packages[*]}" ;;
    aarch64) echo gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-user ;;
    i386) echo gcc-i686-linux-gnu g++-i686-linux-gnu ;;
    clang | valgrind) echo "$1 ${test_packages[*]}" ;;
    coverage) echo "gcovr ${test_packages[*]}" ;;
    *) echo "${test_packages[*]}" ;;
    esac
}

# run_tests PATTERN builds and runs those of the Makefile's tests whose paths match. Programs run
# under $runner; scripts read $COPOOL_TEST_MODE.
runner=()
run_tests() {
    local test tests programs
    CC=$(make_variable CC) CXX=$(make_variable CXX)
    export CC CXX
    mapfile -t tests < <(make_variable TESTS | xargs -n1 | grep -E "$1")
    programs=$(make_variable check_PROGRAMS | xargs -n1 | sed -En "/$1/p" | xargs)
    compile check TESTS= check_PROGRAMS="$programs"
    for test in "${tests[@]}"; do
        if [[ -f $source_dir/$test ]]; then
            check "$test" "$source_dir/$test"
        else
            check "$test" "${runner[@]}" "$tree/$test"
        fi
    done
}

# Under an emulator each test is slow to start, so CI has time for only some of the suites.
in_ci_only_suites() {
    local IFS='|'
    if [[ ${ci-} ]]; then
        export CRITERION_TEST_PATTERN="@($*)/*"
    else
        patience=3600
    fi
}

everywhere='suite|exceptions|cxx_threads|program|compare|chaos'

mode_default() {
    # Only for what no package can give a machine: memory, kernel features and permissions.
    may_skip='12 GiB|max_map_count|IPv6|network namespace|seccomp|ptrace|^tests/diag/(gdb|perf).sh$'
    configure default
    run_tests .
}

mode_clang() {
    configure clang --disable-static CC=clang CXX=clang++
    run_tests 'suite|exceptions|cxx_threads|program|chaos|notes'
}

mode_no_jemalloc() {
    configure no-jemalloc --disable-static --without-jemalloc
    run_tests 'link|chaos|examples' # the sanitizers' modes run the suites without jemalloc
}

mode_no_hooks() {
    configure no-hooks --disable-static --disable-hooks
    run_tests 'suite|exports'
}

# Criterion ignores the exit status of a test that has passed, so a finding must end it at once.

mode_asan() {
    local flags='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'
    export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
    configure asan --disable-shared CFLAGS="$flags" CXXFLAGS="$flags"
    run_tests "$everywhere|examples|checkers|each_failure|timer_wheel"
}

mode_tsan() {
    local flags='-O1 -g -fsanitize=thread'
    export TSAN_OPTIONS=halt_on_error=1:abort_on_error=1:atexit_sleep_ms=0
    configure tsan --disable-shared CFLAGS="$flags" CXXFLAGS="$flags"
    run_tests "$everywhere|examples|checkers"
}

mode_valgrind() {
    runner=(valgrind -q --trace-children=yes --error-exitcode=9 --exit-on-first-error=yes
        --fair-sched=yes --read-inline-info=no --vex-guest-chase=no --vgdb=no)
    configure valgrind --disable-static --enable-valgrind
    in_ci_only_suites share_stacks migrate races mixed_programs chan_select dump_signal signal_wait
    [[ -z ${ci-} ]] || everywhere=${everywhere/|compare/}
    run_tests "$everywhere|checkers"
}

mode_faults() {
    configure faults --disable-shared
    runner=("$tree/tests/faults/old_kernel")
    run_tests 'suite|compare|faults|fake_clock'
}

mode_demo() {
    check demo env werror="${werror:-no}" generated=yes "$source_dir/tools/dev" demo
}

mode_model() {
    check tests/model/run "$source_dir/tests/model/run"
}

mode_stress() {
    configure stress --disable-shared CPPFLAGS=-DCP_CHAOS
    compile tests/stress/chaos
    check tests/stress/chaos "$tree/tests/stress/chaos" 20
    check tests/fuzz/run.sh "$source_dir/tests/fuzz/run.sh" 4
}

mode_coverage() {
    configure coverage --disable-static
    compile libcopool.la CFLAGS='-O1 -g --coverage -fprofile-update=atomic'
    export GCOV_ERROR_FILE=$tree/gcov.log # some tests read their children's stderr
    find "$tree" -name '*.gcda' -delete
    run_tests "$everywhere|examples"
    check lines gcovr --root "$source_dir" --filter "$source_dir/(runtime|pool)/" \
        --fail-under-line 90 --print-summary --txt "$tree/coverage.txt" .
}

mode_install() {
    patience=900 check tests/install/package.sh "$source_dir/tests/install/package.sh"
}

# configure_cross DEBIAN-ARCHITECTURE COMPILER-TRIPLET LOADER CPPFLAGS
configure_cross() {
    local sysroot=$build/sysroot-$1 triplet=$mode-linux-gnu
    local libraries=$sysroot/usr/lib/$triplet:$sysroot/lib/$triplet loader
    unpack_sysroot "$1" "$sysroot"
    loader=$(find "$sysroot" -type f -name "$3" -print -quit)
    configure "$mode" --host="$2" --disable-static \
        PKG_CONFIG_LIBDIR="$sysroot/usr/lib/$triplet/pkgconfig" \
        URCU_CFLAGS=' ' URCU_LIBS='-lurcu-bp -lurcu-common' \
        CRITERION_CFLAGS=' ' CRITERION_LIBS=-lcriterion \
        CPPFLAGS="-isystem $sysroot/usr/include/$triplet -isystem $sysroot/usr/include ${4-}" \
        LDFLAGS="-L$sysroot/usr/lib/$triplet -Wl,--disable-new-dtags,-rpath=$libraries,-I$loader"
}

mode_aarch64() {
    runner=("$(command -v qemu-aarch64)")
    configure_cross arm64 aarch64-linux-gnu ld-linux-aarch64.so.1 "-DTEST_EMULATOR='\"${runner[0]}\"'"
    # Those in which the CPU matters.
    in_ci_only_suites context profiling own_state life_cycle share_stacks migrate stacks overflow \
        dump layout io_close io_envs io_forks channels locks races spawn join pthread_conditions \
        children
    run_tests "$everywhere|notes"
}

mode_i386() {
    export GLIBC_TUNABLES=glibc.cpu.hwcaps=-SSSE3,-SSE2 # a memcpy that can be unwound
    configure_cross i386 i686-linux-gnu ld-linux.so.2
    run_tests "$everywhere|notes|exports|timer_wheel|fake_clock|fd_limit"
    local time64=tests/hook/differential/compare_time64
    compile $time64
    check $time64 "$tree/$time64"
}
