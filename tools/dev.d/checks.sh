# shellcheck shell=bash
# Runs the modes side by side, and keeps their score.

# skips_in FILE... lists the tests that TAP output shows to have skipped, as "NAME: REASON". Criterion
# gives those that it filtered out no reason of their own.
skips_in() {
    sed -En '/SKIP test was skipped$/d; s/^ok - ([^ ]+) +# SKIP /\1: /p' "$@"
}

# check NAME COMMAND... judges by the exit status: 0 passes and 77 skips. A skip that does not match
# $may_skip is a failure.
may_skip=.
check() {
    local name=$1 log=$results/$mode/${1//\//-}.log began=$SECONDS status=0 verdict=PASS
    : >"$log.tap"
    [[ $name != tests/suite ]] || set -- "$@" --tap="$log.tap"
    top_srcdir=$source_dir top_builddir=$tree COPOOL_TEST_MODE=$mode \
        timeout --foreground -k 10 "${patience:-400}" env -C "$tree" "${@:2}" >"$log" 2>&1 </dev/null || status=$?

    # A Criterion program counts as its tests.
    local passed=1 failed=0
    if [[ $(tail -n 20 "$log") =~ Passing:\ ([0-9]+)\ \|\ Failing:\ ([0-9]+) ]]; then
        passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]}
    elif ((status)); then
        passed=0
    fi
    local skips unexpected
    mapfile -t skips < <(skips_in "$log" "$log.tap")
    if ((status == 77)); then
        verdict=SKIP skips=("$name")
    elif ((status)); then
        verdict=FAIL failed=$((failed ? failed : 1))
    fi
    mapfile -t unexpected < <(printf '%s\n' "${skips[@]}" | grep -Ev "^\$|$may_skip")
    ((${#unexpected[@]} == 0)) || verdict=FAIL failed=$((failed + ${#unexpected[@]}))

    echo "$passed $failed ${#skips[@]}" >>"$results/$mode/score"
    printf '%s %-12s %-36s %4d passed %3d skipped %4d s\n' \
        $verdict "$mode" "$name" "$passed" ${#skips[@]} $((SECONDS - began))
    ((${#skips[@]} == 0)) || printf '%s\n' "${skips[@]}" >>"$results/$mode/skipped"
    ((${#unexpected[@]} == 0)) || printf 'This may not skip here: %s\n' "${unexpected[@]}"
    [[ $verdict != FAIL ]] || printf '%s\n(exit status %d; see %s)\n' "$(tail -n 80 "$log")" $status "$log"
}

# A mode that stops early, as when its build breaks, counts as a failure.
run_mode() {
    mode=$1 tree=$source_dir
    trap '(($?)) && echo "FAIL $mode stopped early" && echo 0 1 >>"$results/$mode/score"' EXIT
    "mode_${mode//-/_}"
}

run_modes() {
    local chosen=() packages=() name
    for name in "${@:-default}"; do
        if [[ $name == all ]]; then
            chosen+=(default "${modes[@]}")
        elif [[ " default lint ${modes[*]} " == *" $name "* ]]; then
            chosen+=("$name")
        else
            die "there is no mode '$name'; the modes are: default all ${modes[*]}"
        fi
    done
    for name in "${chosen[@]}"; do
        read -ra packages <<<"${packages[*]} $(packages_of "$name")"
    done
    need "${build_packages[@]}" "${packages[@]}"
    generate

    results=$build/results
    trap 'stop_jobs; exit 130' INT TERM
    set -m # each mode has a process group, so that an interrupt can end all of it
    for name in "${chosen[@]}"; do
        rm -rf "${results:?}/$name"
        mkdir -p "$results/$name"
        # Tests often sleep, so one more mode than there are cores keeps the cores busy.
        while (($(jobs -pr | wc -l) > cores)); do wait -n || true; done
        run_mode "$name" </dev/null &
    done
    wait

    for name in "${chosen[@]}"; do cat "$results/$name/score" || echo 0 1; done |
        awk -v results="$results" '{ passed += $1; failed += $2; skipped += $3 }
            END {
                if (skipped) print "The skips and their reasons are in " results "/*/skipped"
                print passed " passed, " failed " failed, " skipped " skipped"
                exit failed || !passed
            }'
}

stop_jobs() {
    local job
    for job in $(jobs -pr); do kill -- "-$job"; done
}
