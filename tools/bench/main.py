"""Times copool beside its peers. pkg-config must find an installed copool."""
import argparse
import os
import resource
import signal
import sys
import time

import page
import programs
import sharing
from plan import NAMES, TURNS, Workload
from programs import Failed
from results import Result, as_text
from workloads import ALL, GROUPS


def listing() -> str:
    lines = []
    for name, group in GROUPS.items():
        lines += [f"{name}:", *(f"  {each.name:15} {each.text}" for each in group.workloads)]
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"a workload or a group ({', '.join(GROUPS)}); default: all")
    parser.add_argument("--list", action="store_true", help="describe the workloads")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 5")
    parser.add_argument("--only", type=lambda text: text.replace(",", " ").split(), default=[],
                        metavar="PEER,...", help="run only copool and these peers")
    parser.add_argument("--places", type=int, default=0, metavar="N",
                        help="list the N places in the code that share most cache lines, for each"
                        " workload that counts them")
    parser.add_argument("--smoke", action="store_true",
                        help="one round at a hundredth of the size, to check the results")
    parser.add_argument("--write", action="store_true",
                        help="rewrite the figures in docs/performance.md, and its chart")
    options = parser.parse_intermixed_args()
    if options.rounds is None:
        options.rounds = 1 if options.smoke else 5
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if unknown := set(options.names) - {*GROUPS, *(workload.name for workload in ALL)}:
        parser.error(f"unknown workload {', '.join(sorted(unknown))}; there are:\n{listing()}")
    if unknown := set(options.only) - set(NAMES):
        parser.error(f"unknown peer {', '.join(sorted(unknown))}; there are: {', '.join(NAMES)}")
    if options.write and (options.names or options.only or options.smoke):
        parser.error("--write replaces every figure, so it needs a whole run at full size")
    if options.write and (tuned := [name for name in os.environ if name.startswith("COPOOL_")]):
        parser.error(f"--write reports default settings, so unset {', '.join(tuned)}")
    return options


def chosen(names: list[str]) -> list[Workload]:
    return [workload for name, group in GROUPS.items() for workload in group.workloads
            if not names or name in names or workload.name in names]


def run_turn(result: Result, turn: int, order: list[str], shrink: int) -> None:
    for program in order:
        if program in result.errors:
            continue
        try:
            metrics = result.workload.driver(result.workload.job(program, shrink))
            result.rounds.setdefault(program, {})[turn] = metrics
        except (Failed, OSError, ValueError) as error:
            result.errors[program] = str(error).strip()
            print(f"{result.workload.name} failed for {program}: {error}", file=sys.stderr)


def measure(results: list[Result], ready: set[str], turns: int, shrink: int) -> None:
    runnable = [result for result in results if ready.issuperset(result.workload.needs)]
    steps = [(turn, result, order) for turn in range(turns) for result in runnable
             if (order := [name for name in result.workload.turn(turn) if name in ready])]
    for step, (turn, result, order) in enumerate(steps, 1):
        start = time.monotonic()
        run_turn(result, turn, order, shrink)
        print(f"[{step}/{len(steps)}] round {turn // TURNS + 1}: {result.workload.name},"
              f" {time.monotonic() - start:.1f} s", file=sys.stderr)


def bench(options: argparse.Namespace) -> bool:
    if not {0, 1} <= os.sched_getaffinity(0):
        raise Failed("the workloads need CPUs 0 and 1")
    if options.write:
        page.surroundings()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    workloads = chosen(options.names)
    wanted = {name for workload in workloads for name in (workload.ours, *workload.needs)}
    wanted |= {peer for workload in workloads for peer in workload.sizes
               if not options.only or peer in options.only}
    versions = programs.build(wanted)
    results = [Result(workload) for workload in workloads]
    measure(results, set(versions), options.rounds * TURNS, 100 if options.smoke else 1)

    print(as_text(results))
    for result in results:
        rounds = list(result.rounds.get("copool", {}).values())
        if places := sharing.top_places(rounds, options.places):
            print("", result.workload.name, *places, sep="\n")
    if skipped := wanted - set(versions):
        print(f"\nSkipped, for the reasons given at the start: {', '.join(sorted(skipped))}")
    if options.write:
        page.write(results, list(dict.fromkeys(filter(None, versions.values()))), options.rounds)
    return not any(result.errors for result in results)


def main() -> int:
    """Returns 1 if a build or a check failed. A missed goal is a figure, not a failure."""
    options = parse_options()
    if options.list:
        print(listing())
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers are ended too
    try:
        return 0 if bench(options) else 1
    except (Failed, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
