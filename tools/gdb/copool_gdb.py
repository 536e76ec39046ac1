"""gdb commands for copool's coroutines, in a live process or a core file.

    source PREFIX/share/copool/copool_gdb.py
    co list [TEXT]          every coroutine, or those whose line has TEXT
    co bt NUMBER|NAME       one coroutine's backtrace; add "full" for its variables
    co gcore FILE           gdb's gcore, with the coroutines' stacks

They change nothing in the process, and need the library's debug information.
"""

from __future__ import annotations

import bisect
import itertools
import os
import re
import struct
from typing import BinaryIO, Iterator, NamedTuple

import gdb
import gdb.unwinder


class Cpu(NamedTuple):
    """The layout of a saved context, as arch/ has it."""

    size: int
    stack_pointer: str
    program_counter: str  # the context's last word
    saved: list[str]  # the words before it, ending with the frame pointer


CPUS = {
    "i386:x86-64": Cpu(64, "rsp", "rip", ["r15", "r14", "r13", "r12", "rbx", "rbp"]),
    "i386": Cpu(28, "esp", "eip", ["edi", "esi", "ebx", "ebp"]),
    "aarch64": Cpu(176, "sp", "pc", [f"x{number}" for number in range(19, 30)]),
}

STATES = {
    "CP_RUNNING": "running",
    "CP_READY": "ready to run",
    "CP_WAITING": "waiting for",
    "CP_CLAIMED": "woken from",
    "CP_SUSPENDED": "yielded",
    "CP_NEW": "not started",
    "CP_DONE": "finished",
}


def lookup_type(name: str) -> gdb.Type:
    try:
        return gdb.lookup_type(name)
    except gdb.error:
        raise gdb.GdbError("copool is not loaded yet, or has no debug information.") from None


def enumeration(name: str) -> dict[str, int]:
    return {field.name: field.enumval for field in lookup_type(name).fields()}


def members(head: gdb.Value, container: str, link: str) -> Iterator[gdb.Value]:
    """The records in one of liburcu's lists."""
    record = lookup_type(container)
    node = head["next"]
    seen = {int(head.address), 0}
    while int(node) not in seen:
        seen.add(int(node))
        yield gdb.Value(int(node) - record[link].bitpos // 8).cast(record.pointer())
        node = node["next"]


def printable(text: str) -> str:
    text = text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_dumped(text: str) -> str:
    """A name as cp_escape spells it."""
    def spell(match: re.Match[str]) -> str:
        if match[0] in '"\\\n':
            return "\\" + match[0].replace("\n", "n")
        return "".join(f"\\x{byte:02x}" for byte in match[0].encode("utf-8", "surrogateescape"))

    return re.sub(r'["\\\x00-\x1f\x7f-\x9f\udc80-\udcff]', spell, text)


def function_name(address: int) -> str:
    block = gdb.block_for_pc(address)
    while block and block.superblock and not block.superblock.is_static:
        block = block.superblock  # out of what was inlined at its start
    if block and block.function:
        return str(block.function.print_name)
    return str(gdb.Value(address).cast(lookup_type("co_fn_t"))).split("<", 1)[-1].rstrip(">")


class Coroutine(NamedTuple):
    number: int
    env: gdb.Value
    record: gdb.Value
    state: str
    name: str  # bytes that are not UTF-8 are surrogates
    shared: bool

    def line(self) -> str:
        doing = STATES[self.state]
        if self.state in ("CP_WAITING", "CP_CLAIMED") and self.record["kind"]:
            doing += " " + self.record["kind"]["name"].string()
        sort = "task" if self.record["task"] else "coroutine"
        name = printable(self.name)
        return f"{self.number:<6} env {int(self.env['id']):<4} {sort} {name}: {doing}"

    def distance(self, wanted: str) -> int | None:
        """How loosely `wanted` names it, if at all. gdb drops the blanks around an argument."""
        dumped = as_dumped(self.name)
        forms = [self.name, printable(self.name), dumped]
        spellings = [str(self.number), f'"{dumped}"', *forms, *(f'"{form}"' for form in forms),
                     *(form.strip() for form in forms), f"{dumped}()"]
        if wanted in spellings:
            return spellings.index(wanted)
        cut = re.fullmatch(r'("?)(.+)\.\.\.\1', wanted)  # as the dump shortens a long name
        return len(spellings) if cut and dumped.startswith(cut[2]) else None

    def is_current(self) -> bool:
        return bool(self.env["thread"]["current"] == self.record)

    def used_stack(self) -> range:
        if self.shared:
            return range(int(self.record["share"]["stack"]), int(self.record["share"]["top"]))
        bottom = int(self.record["stack"])
        whole = range(bottom, bottom + int(self.record["stack_size"]))
        saved = int(self.record["sp"])
        return range(saved, whole.stop) if saved in whole and not self.is_current() else whole


def coroutines() -> Iterator[Coroutine]:
    flag = enumeration("enum cp_flag")
    states = {value: name for name, value in enumeration("enum cp_state").items()}
    state_word = lookup_type("unsigned int").pointer()
    numbers = itertools.count(1)
    for env in members(gdb.parse_and_eval("cp_env_list"), "struct cp_env", "peer"):
        for record in members(env["coros"], "struct cp_coro", "sibling"):
            flags = int(record["flags"])
            if flags & flag["CP_CARRIER"] and not record["task"]:
                continue  # it only keeps a stack for later use
            if flags & flag["CP_NAMED"]:
                name = record["name"].string("utf-8", "surrogateescape")
            else:
                name = function_name(int(record["task_fn" if record["task"] else "fn"]))
            state = states[int(record["state"].address.cast(state_word).dereference())]
            shared = bool(flags & flag["CP_SHARED"])
            yield Coroutine(next(numbers), env, record, state, name, shared)


def find(wanted: str) -> Coroutine | None:
    """The first of those that `wanted` names most exactly."""
    least = 0 if wanted.isdigit() else 1 if wanted.startswith('"') else 2  # ends a long search
    best: tuple[int, Coroutine] | None = None
    for coroutine in coroutines():
        distance = coroutine.distance(wanted)
        if distance == least:
            return coroutine
        if distance is not None and (not best or distance < best[0]):
            best = distance, coroutine
    return best[1] if best else None


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Graft(gdb.unwinder.Unwinder):  # type: ignore[misc]
    """Makes a saved context the caller of the selected thread's innermost frame.

    A core file's registers cannot be set, but an unwinder may say what it likes. The frames of a
    swapped-out share stack are read in their image. Where one's frame pointer still points into
    the stack, the frame is given a twin as its caller, with that pointer moved into the image.
    """

    def __init__(self, coroutine: Coroutine) -> None:
        super().__init__("copool")
        newest = gdb.newest_frame()
        self.cpu = CPUS[newest.architecture().name()]
        self.word = lookup_type("unsigned long")
        self.root = self.place(newest)
        record = coroutine.record
        self.context = int(record["sp"])
        self.moved = range(0)
        if coroutine.shared and record["share"]["occupant"] != record:
            self.moved = range(self.context, int(record["share"]["top"]))
            self.context = int(record["image"]) + int(record["stack_size"]) - len(self.moved)

    def read(self, frame: gdb.Frame | gdb.PendingFrame, register: str) -> int:
        return int(frame.read_register(register).cast(self.word))

    def place(self, frame: gdb.Frame | gdb.PendingFrame) -> tuple[int, int]:
        return self.read(frame, self.cpu.stack_pointer), self.read(frame, self.cpu.program_counter)

    def is_scaffold(self, frame: gdb.Frame | gdb.PendingFrame) -> bool:
        return self.place(frame) == self.root or self.read(frame, self.cpu.saved[-1]) in self.moved

    def saved_registers(self) -> dict[str, int]:
        names = [*self.cpu.saved, self.cpu.program_counter]
        end = self.context + self.cpu.size
        words = gdb.Value(end).cast(self.word.pointer()) - len(names)
        return {self.cpu.stack_pointer: end, **{n: int(words[i]) for i, n in enumerate(names)}}

    def __call__(self, frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if not self.is_scaffold(frame):
            return None
        cpu = self.cpu
        if self.place(frame) == self.root:
            registers = self.saved_registers()
            identity = self.context
        else:
            names = [*cpu.saved, cpu.stack_pointer, cpu.program_counter]
            registers = {name: self.read(frame, name) for name in names}
            identity = registers[cpu.stack_pointer]
        caller = frame.create_unwind_info(
            FrameId(gdb.Value(identity).cast(self.word), gdb.Value(0).cast(self.word)))
        for name, value in registers.items():
            if value in self.moved:
                value += self.context - self.moved.start
            caller.add_saved_register(name, gdb.Value(value).cast(self.word))
        return caller


def print_frames(frames: list[gdb.Frame], full: bool) -> None:
    for index, frame in enumerate(frames):
        text = gdb.execute(f"frame apply level {frame.level()} -q frame", to_string=True)
        gdb.write(f"#{index:<2} {text.splitlines()[0].split(None, 1)[1]}\n")
        if full:
            gdb.execute(f"frame apply level {frame.level()} -q -s info locals")


def print_parked(coroutine: Coroutine, full: bool) -> None:
    graft = Graft(coroutine)
    unwinders = gdb.current_progspace().frame_unwinders
    unwinders.insert(0, graft)
    try:
        gdb.invalidate_cached_frames()
        frames = []
        frame = gdb.newest_frame()
        while frame:
            if not graft.is_scaffold(frame):
                frames.append(frame)
            frame = frame.older()
        print_frames(frames, full)
    finally:
        unwinders.remove(graft)
        gdb.invalidate_cached_frames()


def print_running(coroutine: Coroutine, full: bool) -> None:
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] == int(coroutine.env["tid"]):
            gdb.execute(f"thread apply {thread.num} -q backtrace {'-full' if full else ''}")
            return
    raise gdb.GdbError(f"It runs on thread {int(coroutine.env['tid'])}, which gdb does not see.")


def segments(core: BinaryIO) -> Iterator[tuple[range, int]]:
    """The addresses that a core file holds, each with their place in it."""
    header = core.read(64)
    wide = header[4] == 2
    start, size, count = struct.unpack_from("<32xQ14xHH" if wide else "<28xI10xHH", header)
    core.seek(start)
    for _ in range(count):
        kind, offset, address, length = struct.unpack_from(
            "<I4xQQ8xQ" if wide else "<III4xI", core.read(size))
        if kind == 1:  # PT_LOAD
            yield range(address, address + length), offset


def add_stacks(core: BinaryIO) -> None:
    """gcore leaves out a whole mapping of stacks when it meets a guard inside it (Linux 6.13)."""
    places = sorted(segments(core), key=lambda place: place[0].start)
    starts = [addresses.start for addresses, _ in places]
    for stack in {coroutine.used_stack() for coroutine in coroutines()}:
        addresses, offset = places[bisect.bisect(starts, stack.start) - 1]
        if stack[0] in addresses and stack[-1] in addresses:
            core.seek(offset + stack.start - addresses.start)
            core.write(gdb.selected_inferior().read_memory(stack.start, len(stack)))


class Prefix(gdb.Command):  # type: ignore[misc]
    """Inspect copool's coroutines."""

    def __init__(self) -> None:
        super().__init__("co", gdb.COMMAND_STACK, prefix=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        raise gdb.GdbError("Usage: co list [TEXT], co bt NUMBER|NAME [full], or co gcore FILE")


class List(gdb.Command):  # type: ignore[misc]
    """List coroutines: number, env, name or function, and what each waits for.
Usage: co list [TEXT]"""

    def __init__(self) -> None:
        super().__init__("co list", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        lines = (line for line in map(Coroutine.line, coroutines()) if argument in line)
        nothing = f'No line has "{argument}".' if argument else "No coroutines."
        gdb.write(next(lines, nothing) + "\n")
        for line in lines:
            gdb.write(line + "\n")


class Backtrace(gdb.Command):  # type: ignore[misc]
    """Show a coroutine's backtrace; with "full", its variables too.
Usage: co bt NUMBER|NAME [full]"""

    def __init__(self) -> None:
        super().__init__("co bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument:
            raise gdb.GdbError("Usage: co bt NUMBER|NAME [full]")
        wanted = argument.strip(" \t")
        # A name may itself end in "full".
        found = None if re.fullmatch(r"[0-9]+ +full", wanted) else find(wanted)
        full = not found and wanted.endswith(" full")
        if full:
            wanted = wanted[:-len("full")].rstrip(" \t")
            found = find(wanted)
        if not found:
            raise gdb.GdbError(f'No coroutine is called "{wanted}". "co list" shows them all.')
        gdb.write(found.line() + "\n")
        if found.is_current():
            print_running(found, full)
        elif found.state not in ("CP_NEW", "CP_DONE"):
            print_parked(found, full)


class Gcore(gdb.Command):  # type: ignore[misc]
    """Save a core file that has the coroutines' stacks, which gcore alone may leave out.
Usage: co gcore FILE"""

    def __init__(self) -> None:
        super().__init__("co gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument:
            raise gdb.GdbError("Usage: co gcore FILE")
        gdb.execute(f"gcore {argument}")
        with open(os.path.expanduser(argument), "r+b") as core:
            add_stacks(core)


Prefix()
List()
Backtrace()
Gcore()
