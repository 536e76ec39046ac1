"""Builds copool's side and the peers. Everything but Go comes from the system's packages."""
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OUT = ROOT / "build" / "bench-programs"
FLAGS = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE"]
MAIN = [HERE / "common" / "bench.c", HERE / "common" / "measures.c"]
OVERHEAD = HERE / "common" / "overhead.c"
BARE = [*MAIN, OVERHEAD, HERE / "peers" / "bare.c"]
COPIES = ("memcpy", "memmove", "memset")
INSTRUMENT = ["-fsanitize=thread", "-U__SANITIZE_THREAD__", "-U_FORTIFY_SOURCE",
              "--param=tsan-instrument-func-entry-exit=0",
              *(f"-fno-builtin-{name}" for name in COPIES)]
CRATES = Path("/usr/share/cargo/registry")
OLDEST_GO = (1, 23)


class Failed(Exception):
    """A build or a run did not give what it should."""


def output(*command: str | Path, cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    except OSError as error:
        raise Failed(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        raise Failed(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout.strip()


def pkg_config(*args: str) -> list[str]:
    return shlex.split(output("pkg-config", *args))


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "cc"))


def cc(*args: str | Path) -> None:
    output(*compiler(), *FLAGS, *args)


def link_copool(name: str, sources: list[Path], flags: list[str]) -> str:
    libdir = output("pkg-config", "--variable=libdir", "copool")
    cc("-o", OUT / name, *sources, *flags, f"-Wl,-rpath,{libdir}")
    return "copool " + output("pkg-config", "--modversion", "copool")


def our_sources() -> list[Path]:
    return [*MAIN, OVERHEAD, *sorted(HERE.glob("copool/*.c"))]


def copool() -> str:
    return link_copool("copool", our_sources(), pkg_config("--cflags", "--libs", "copool"))


def static_flags(archive: str) -> list[str]:
    flags = pkg_config("--static", "--cflags", "--libs", "copool")
    return [archive if flag == "-lcopool" else flag for flag in flags]


def static() -> str:
    return link_copool("static", our_sources(), static_flags("-l:libcopool.a"))


def link_counted(name: str, sources: list[Path], cflags: list[str], libs: list[str]) -> None:
    """Instruments the sources as for ThreadSanitizer, and links counter/ in place of that."""
    instrumented = OUT / f"{name}.o"
    output("gcc", *FLAGS, *INSTRUMENT, *cflags, "-r", "-o", instrumented, *sources)
    output("gcc", *FLAGS, "-fPIE", "-pie", "-o", OUT / name, instrumented,
           *sorted(HERE.glob("counter/*.c")), *libs,
           *(f"-Wl,--wrap={call}" for call in (*COPIES, "clock_gettime", "syscall")))


def counter() -> str:
    tree = OUT / "counted-library"
    tree.mkdir(exist_ok=True)
    # By relative paths, which make can take wherever the checkout is. The flags go to make, as
    # configure would leave jemalloc out for them.
    root = Path(os.path.relpath(ROOT, tree))
    if not (tree / "Makefile").exists():
        output(root / "configure", "--disable-shared", "CC=gcc", cwd=tree)
    flags = ["-O2", "-g", *INSTRUMENT, "-include", f"{root}/tools/bench/counter/urcu.h"]
    output("make", f"-j{os.cpu_count()}", "libcopool.la", f"CFLAGS={' '.join(flags)}", cwd=tree)
    link_counted("copool_counted", our_sources(), pkg_config("--cflags", "copool"),
                 static_flags(str(tree / ".libs" / "libcopool.a")))
    link_counted("bare_counted", BARE, [], ["-ldl"])
    return ""


def kv() -> str:
    examples = ROOT / "tools" / "examples"
    sources = [examples / "service.c", *sorted(examples.glob("kv*.c"))]
    return link_copool("kv", sources,
                       [f"-I{ROOT}", *pkg_config("--cflags", "--libs", "copool", "hiredis")])


def bare() -> str:
    cc("-o", OUT / "bare", *BARE, "-ldl")
    return ""


def threaded() -> str:
    cc("-o", OUT / "threaded", *BARE, "-ldl")
    return ""


def load() -> str:
    cc("-o", OUT / "load", *MAIN, HERE / "load.c")
    return ""


def libuv() -> str:
    cc("-o", OUT / "libuv", *MAIN, HERE / "peers" / "libuv.c",
       *pkg_config("--cflags", "--libs", "libuv-static"))
    return "libuv " + output("pkg-config", "--modversion", "libuv-static")


def boost() -> str:
    cxx = shlex.split(os.environ.get("CXX", "c++"))
    source, program = HERE / "peers" / "boost.cpp", OUT / "boost"
    inputs = [source, *MAIN, HERE / "common" / "bench.h"]
    if not program.exists() or any(f.stat().st_mtime > program.stat().st_mtime for f in inputs):
        cc("-r", "-o", OUT / "bench.o", *MAIN)
        output(*cxx, *FLAGS, "-std=c++17", "-DNDEBUG", "-o", program, source, OUT / "bench.o",
               "-l:libboost_fiber.a", "-l:libboost_context.a")
    macros = output(*cxx, "-E", "-dM", "-include", "boost/version.hpp", "-xc++", os.devnull)
    return "Boost " + ".".join(re.findall(r'BOOST_LIB_VERSION "(\d+)_(\d+)', macros)[0])


def tokio() -> str:
    # A copy, because cargo writes its lock file beside the manifest.
    crate = OUT / "tokio-crate"
    shutil.copytree(HERE / "peers" / "tokio", crate, dirs_exist_ok=True)
    output("/usr/bin/cargo", "build", "--quiet", "--release", "--offline", "--target-dir", "target",
           "--config", 'build.rustc="/usr/bin/rustc"',
           "--config", 'source.crates-io.replace-with="debian"',
           "--config", f'source.debian.directory="{CRATES}"', cwd=crate)
    shutil.copy(crate / "target" / "release" / "tokio", OUT / "tokio")
    lock = (crate / "Cargo.lock").read_text()
    return "tokio " + str(re.findall(r'name = "tokio"\nversion = "(.*)"', lock)[0])


def go_version(tool: str) -> tuple[int, ...]:
    found = shutil.which(tool) and re.search(r"go([\d.]*\d)", output(tool, "version"))
    return tuple(map(int, found[1].split("."))) if found else ()


def find_go() -> str:
    prefix = OUT / "go-toolchain"
    fetched = str(prefix / "bin" / "go")
    for tool in ("go", fetched):
        if go_version(tool) >= OLDEST_GO:
            return tool
    oldest = ".".join(map(str, OLDEST_GO))
    if not shutil.which("micromamba"):
        raise Failed(f"PATH has neither Go {oldest} or later nor micromamba to install it with")
    print(f"installing Go from conda-forge into {prefix}", file=sys.stderr)
    output("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"go>={oldest}")
    return fetched


def go() -> str:
    tool = find_go()
    output("env", "CGO_ENABLED=0", "GOTOOLCHAIN=local", tool, "build", "-buildvcs=false",
           "-o", OUT / "go", cwd=HERE / "peers" / "go")
    return "Go " + ".".join(map(str, go_version(tool)))


def redis() -> str:
    return "Redis " + str(re.findall(r"v=(\S+)", output("redis-server", "--version"))[0])


def wrk() -> str:
    if not shutil.which("wrk"):
        raise Failed("it is not on PATH")
    return ""


def perf() -> str:
    output("perf", "stat", "-e", "raw_syscalls:sys_enter", "true")
    return ""


def redis_benchmark() -> str:
    output("redis-benchmark", "--version")
    return ""


# Each makes its program ready and returns the version to print, or raises Failed.
BUILDERS = {builder.__name__: builder for builder in (
    copool, static, counter, kv, bare, threaded, load, libuv, boost, tokio, go, redis, wrk, perf,
    redis_benchmark)}
OURS = ("copool", "static", "counter", "kv", "bare", "threaded", "load")


def build(names: set[str]) -> dict[str, str]:
    """Returns the version of each program that is ready. Only other people's may be skipped."""
    OUT.mkdir(parents=True, exist_ok=True)
    ready = {}
    for name in filter(names.__contains__, BUILDERS):
        print(f"preparing {name}", file=sys.stderr)
        try:
            ready[name] = BUILDERS[name]()
        except Failed as error:
            if name in OURS:
                raise
            print(f"skipping what needs {name}: {error}", file=sys.stderr)
    return ready
