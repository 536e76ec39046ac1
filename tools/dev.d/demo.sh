# shellcheck shell=bash
# Serves the key-value example on a free port and drives it with Redis's own tools.

demo() {
    need "${build_packages[@]}" redis-tools
    generate
    configure demo --disable-static
    compile tools/examples/kv

    local output banner requests=100000 clients=50
    exec {output}< <(exec "$tree/tools/examples/kv" 127.0.0.1:0)
    server=$!
    trap 'kill "$server" 2>/dev/null || true' EXIT
    read -r -t 30 -u "$output" banner || die "kv did not start"
    local target=(-h 127.0.0.1 -p "${banner##*:}")

    echo "kv is $banner; redis-benchmark sends $requests of each request from $clients clients"
    timeout 300 redis-benchmark "${target[@]}" -c "$clients" -n "$requests" -t set,get,incr --csv \
        2> >(grep -v 'fetch server CONFIG' >&2) |
        awk -F'"' 'NR > 1 { printf "%-4s %7d requests a second, median %s ms\n", $2, $4, $10 }'

    local sum
    sum=$(redis-cli "${target[@]}" get counter:__rand_int__)
    [[ $sum == "$requests" ]] || die "$requests INCRs came to '$sum'"
    echo "The INCRs sum to $sum"

    kill -TERM "$server"
    cat <&"$output"
    wait "$server" || die "kv ended with status $?"
    trap - EXIT
}
