# shellcheck shell=bash
# Configures and compiles, each build in a tree of its own.

# logged FILE COMMAND... shows the command's output only if it fails.
logged() {
    mkdir -p "${1%/*}"
    "${@:2}" >"$1" 2>&1 && return
    tail -n 60 "$1" >&2
    die "this failed, as $1 tells: ${*:2}"
}

# Done before any build starts, as builds that run side by side would race to do it.
generate() {
    [[ ${generated-} ]] || logged "$build/autoreconf.log" autoreconf --install
}

# configure NAME OPTION... makes that tree the current one.
configure() {
    tree=$build/$1
    local options=(--prefix="$tree/prefix" --enable-werror="${werror:-no}" "${@:2}")
    if [[ -f $tree/options && $(<"$tree/options") == "${options[*]}" ]]; then
        logged "$tree/configure.log" make -C "$tree" Makefile
        return
    fi
    rm -rf "$tree"
    mkdir -p "$tree"
    logged "$tree/configure.log" env -C "$tree" "$source_dir/configure" "${options[@]}"
    echo "${options[*]}" >"$tree/options"
}

# compile TARGET...
compile() {
    say "Building in $tree"
    logged "$tree/make.log" make -C "$tree" -k -j"$cores" "$@"
}

# Prints one of the Makefile's variables.
make_variable() {
    make -s -C "$tree" --eval "show: ; @echo \$($1)" show
}
