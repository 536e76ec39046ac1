# shellcheck shell=bash
# Gets Debian packages: installed for this CPU, unpacked into a sysroot for another.

build_packages=(gcc g++ libc6-dev make autoconf automake libtool pkg-config liburcu-dev
    libjemalloc-dev libhiredis-dev)
test_packages=(libcriterion-dev groff-base gdb python3 clang redis-server redis-tools postgresql libpq-dev
    mariadb-server libmariadb-dev libcurl4-openssl-dev libssl-dev openssl libtcmalloc-minimal4)
bench_packages=(python3 libboost-fiber-dev libboost-context-dev libuv1-dev cargo librust-tokio-dev
    librust-libc-dev wrk redis-server redis-tools)
lint_packages=(clang-format clang-tidy shellcheck flake8 mypy libcriterion-dev libpq-dev
    libmariadb-dev libcurl4-openssl-dev libssl-dev libuv1-dev valgrind)

# On Debian's kin, perf comes in a package that is named after the running kernel.
perf_package() {
    if grep -sqx ID=debian /etc/os-release; then echo linux-perf; fi
}

# Installs those of the packages that are missing. Elsewhere than on Debian and its kin it lists them.
need() {
    if ! command -v apt-get >/dev/null; then
        say "This needs your system's equivalents of these Debian packages: $*"
        return
    fi
    local missing sudo=()
    mapfile -t missing < <(comm -23 <(printf '%s\n' "$@" | sort -u) <(
        dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u))
    ((${#missing[@]})) || return 0

    if ((EUID)); then
        command -v sudo >/dev/null || die "As root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    say "Installing ${missing[*]}"
    # The tests start their own servers, so the packages are asked to start none.
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 SYSTEMD_OFFLINE=1
        apt-get -qq -o DPkg::Lock::Timeout=120)
    "${apt[@]}" update || say "Some package lists are out of date."
    logged "$build/packages.log" "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# unpack_sysroot ARCHITECTURE FOLDER. Installing another CPU's packages would remove this one's.
unpack_sysroot() {
    local sysroot=$2 apt_folder=$2.apt package
    [[ ! -d $sysroot ]] || return 0
    say "Unpacking liburcu, jemalloc and Criterion for $1"
    rm -rf "$apt_folder"
    mkdir -p "$apt_folder"/{lists/partial,archives/partial}
    touch "$apt_folder/status"
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3
        -o "Dir::State=$apt_folder" -o "Dir::State::status=$apt_folder/status"
        -o "Dir::Cache=$apt_folder" -o Debug::NoLocking=1)
    "${apt[@]}" update || say "Some package lists for $1 are missing."
    "${apt[@]}" install -y --download-only --no-install-recommends \
        liburcu-dev libjemalloc-dev libcriterion-dev
    for package in "$apt_folder"/archives/*.deb; do
        # The cross compiler brings libc's headers and link-time files.
        [[ $package == */libc6-dev_* || $package == */linux-libc-dev_* ]] ||
            dpkg-deb -x "$package" "$apt_folder/root"
    done
    mv "$apt_folder/root" "$sysroot"
    rm -rf "$apt_folder"
}
