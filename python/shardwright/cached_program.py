"""A model's report and bundle, from the cache of compiled programs or else from the compiler."""

import contextlib
import hashlib
import io
import json
import os
import tempfile
import time
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from shardwright.compiler_identity import CompilerIdentity
from shardwright.disk_cache import DiskCache
from shardwright.errors import Error
from shardwright.native.compiler import ShardedProgram, copy_bundle, warn

_FOLDER_VARIABLE = "SHARDWRIGHT_PROGRAM_CACHE"
_SIZE_VARIABLE = "SHARDWRIGHT_PROGRAM_CACHE_MB"
_DEFAULT_MEGABYTES = 1000
# Part of every key. Raise it when `_Entry` changes.
_ENTRY_VERSION = 3
# Of the file in which passes/pipelines/machine.cc keeps the rates of this CPU.
_MEASUREMENT_SUFFIX = ".cpu.json"
# The keys of an optimizer's group that only give state its initial value.
_GROUP_NUMBERS = ("lr", "weight_decay", "dampening", "betas", "eps")


def _describe_cores() -> str:
    """The machine, and how much of it the ranks would get."""
    threads = os.environ.get("OMP_NUM_THREADS")
    return json.dumps([os.uname().nodename, len(os.sched_getaffinity(0)), threads])


@dataclass(frozen=True)
class _Entry:
    """All that is kept of a compile."""

    plan: str
    # What a search has added to it.
    decided: dict[str, Any]
    table: str
    warnings: list[str]
    # The path and the SHA-256 of each file that the compiler read.
    files_read: list[list[str]]
    # The bundle's folder as a ZIP archive.
    bundle: bytes
    # An estimate for this CPU, and a plan that was found by one, hold only for the same cores.
    cores: str = field(default_factory=_describe_cores)

    def encode(self) -> bytes:
        fields = asdict(self)
        del fields["bundle"]
        return json.dumps(fields).encode() + b"\n" + self.bundle

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields, _, bundle = stored.partition(b"\n")
        return cls(**json.loads(fields), bundle=bundle)

    def is_current(self) -> bool:
        is_measured = any(path.endswith(_MEASUREMENT_SUFFIX) for path, _ in self.files_read)
        if is_measured and self.cores != _describe_cores():
            return False
        return all(_hash_file(Path(path)) == digest for path, digest in self.files_read)

    @contextlib.contextmanager
    def unpacked(self) -> Iterator[Path]:
        with _temporary_bundle() as folder:
            zipfile.ZipFile(io.BytesIO(self.bundle)).extractall(folder)
            yield folder

    def with_initial_values(self, plan: str) -> Self:
        if plan == self.plan:
            return self
        with self.unpacked() as folder:
            copy_bundle(folder, self.plan, folder, plan)
            return replace(self, plan=plan, bundle=_pack(folder))


class _Slot:
    """The cache's place for one `kind` of entry, of one IR and plan."""

    def __init__(self, kind: str, ir: str, plan: str, target: str, architectures: str):
        cache = _find_cache()
        self._compiler = CompilerIdentity(cache, target) if cache else None
        compiler = self._compiler and self._compiler.text
        self._cache = cache if compiler else None
        # These keys may name files by relative paths.
        keys = json.loads(plan)
        names_files = "rules" in keys or not str(keys.get("hardware", "cpu")).isalnum()
        folder = os.getcwd() if names_files else None
        context = [
            _ENTRY_VERSION,
            kind,
            compiler,
            target,
            architectures,
            folder,
            structure_of(plan),
        ]
        self._key = hashlib.sha256(json.dumps(context).encode() + os.fsencode(ir)).digest()

    def read(self) -> _Entry | None:
        stored = self._cache.read(self._key) if self._cache else None
        return entry if stored and (entry := _Entry.decode(stored)).is_current() else None

    def write(self, entry: _Entry) -> None:
        if self._cache and self._compiler and self._compiler.is_confirmed() and entry.is_current():
            try:
                self._compiler.keep()
                self._cache.write(self._key, entry.encode())
            except OSError as error:
                # Nobody asked for the default folder, so a home that is read-only is no news.
                if os.environ.get(_FOLDER_VARIABLE):
                    warn(
                        f"cannot keep compiled programs in '{self._cache.folder}': "
                        f"{error.strerror}; set {_FOLDER_VARIABLE} to another folder, or to 'off'"
                    )


def search_plan(ir: str, plan: str, target: str, architectures: str) -> dict[str, Any]:
    """The keys that the search adds to `plan`. The compile that uses them gives the warnings."""
    slot = _Slot("plan", ir, plan, target, architectures)
    if not (entry := slot.read()):
        sharded = ShardedProgram(ir, plan, target, architectures, quiet=True)
        slot.write(entry := _Entry(plan, sharded.decided(), "", [], sharded.files_read(), b""))
    return entry.decided


class CachedProgram:
    """Shards at once unless the cache has the program, and generates kernels when first asked."""

    def __init__(self, ir: str, plan: str, target: str, architectures: str):
        """`plan` is JSON."""
        start = time.perf_counter()
        self._ir, self._plan, self._target = ir, plan, (target, architectures)
        self._slot = _Slot("program", ir, plan, target, architectures)
        self._entry = self._look_up()
        self._lookup_seconds = time.perf_counter() - start
        self._sharded = None if self._entry else ShardedProgram(ir, plan, *self._target)
        for note in self._entry.warnings if self._entry else ():
            warn(note)

    def decided(self) -> dict[str, Any]:
        """The keys that a search has added to the plan."""
        return self._entry.decided if self._entry else self._require_sharded().decided()

    def settled_plan(self) -> dict[str, Any]:
        """Gives this program again, whatever a new search would find."""
        plan: dict[str, Any] = json.loads(self._plan)
        plan.pop("devices", None)
        return plan | self.decided() | {"auto": False}

    def report(self, form: str) -> str:
        if self._sharded or not self._entry or form not in ("json", "table"):
            return self._require_sharded().report(form)
        if form == "table":
            return self._entry.table
        report = json.loads(zipfile.ZipFile(io.BytesIO(self._entry.bundle)).read("report.json"))
        skipped = ["search", "shard", "lower"] if "search" in report else ["shard", "lower"]
        seconds = {"import": self._lookup_seconds} | dict.fromkeys(skipped, 0.0)
        return json.dumps(report | {"seconds": seconds})

    def explain(self, name: str) -> str:
        return self._require_sharded().explain(name)

    def compare(self) -> str:
        return self._require_sharded().compare()

    def unpacked(self) -> contextlib.AbstractContextManager[Path]:
        """The bundle, in a folder that lasts as long as the `with` block."""
        self._entry = self._entry or self._generate()
        return self._entry.unpacked()

    def _look_up(self) -> _Entry | None:
        entry = self._slot.read()
        try:
            return entry and entry.with_initial_values(self._plan)
        except Error:
            # If a number of the plan is at fault, the compiler will say so.
            return None

    def _generate(self) -> _Entry:
        sharded = self._require_sharded()
        with _temporary_bundle() as folder:
            sharded.write_bundle(folder)
            bundle = _pack(folder)
        table, warnings = sharded.report("table"), [*sharded.warnings]
        entry = _Entry(self._plan, sharded.decided(), table, warnings, sharded.files_read(), bundle)
        self._slot.write(entry)
        return entry

    def _require_sharded(self) -> ShardedProgram:
        """Explanations and the report's page need the IR, which the cache does not keep."""
        if self._sharded is None:
            assert self._entry
            sharded = ShardedProgram(self._ir, self._plan, *self._target, quiet=True)
            # The machine may have been measured anew, or the cache filled on another.
            if sharded.decided() != self._entry.decided:
                plan = json.dumps(self.settled_plan(), ensure_ascii=False)
                sharded = ShardedProgram(self._ir, plan, *self._target, quiet=True)
            for file in sharded.files_read():
                if file not in self._entry.files_read:
                    raise Error(f"'{file[0]}' has changed since the compile; compile again")
            self._sharded = sharded
        return self._sharded


def structure_of(plan: str) -> str:
    """Equal for plans that differ only in initial values, which `copy_bundle` can change."""
    keys = json.loads(plan)
    keys.pop("seed", None)
    optimizer = keys.get("optimizer", {})
    for group in optimizer.get("groups", ()) if optimizer.get("kind") in ("sgd", "adamw") else ():
        group |= dict.fromkeys(_GROUP_NUMBERS) | {"momentum": bool(group.get("momentum"))}
    scalars = optimizer.get("scalars", {})
    scalars |= {name: None for name in scalars if name.startswith("groups.")}
    return json.dumps(keys)


def _find_cache() -> DiskCache | None:
    named = os.environ.get(_FOLDER_VARIABLE)
    megabytes = os.environ.get(_SIZE_VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise Error(f"{_SIZE_VARIABLE} is {megabytes!r}, which is not a whole number of megabytes")
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if named == "off" or not (named or os.path.isabs(caches)):
        return None
    folder = Path(os.path.expanduser(named)) if named else Path(caches, "shardwright", "programs")
    return DiskCache(folder.absolute(), int(megabytes) * 10**6)


def _hash_file(path: Path) -> str | None:
    """None for a pipe too, which reading would use up."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


@contextlib.contextmanager
def _temporary_bundle() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
            yield Path(folder, "bundle")
    except OSError as error:
        raise Error(f"cannot put the bundle in a temporary folder: {error}") from None


def _pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in filter(Path.is_file, folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()
