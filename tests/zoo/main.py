"""Compares transformers' architectures with PyTorch; docs/models.md describes it."""

import argparse
import gc
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "SHARDWRIGHT_POISON": "1"}

import transformers
from catalog import MIXED, list_architectures
from results_page import read_promised, write_table
from trial import FAILED, NOT_BUILT, REFUSED, RIGHT, WRONG, try_architecture

ROOT = Path(__file__).parents[2]
# A model that did not shrink fails, and leaves the machine alone.
_MAX_BYTES = 6 << 30


def _work(name: str, imports_only: bool, pipe: Any, log: Path) -> None:
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    resource.setrlimit(resource.RLIMIT_DATA, (_MAX_BYTES, _MAX_BYTES))
    gc.set_threshold(100_000)
    try:
        for record in try_architecture(name, imports_only=imports_only):
            pipe.send(record)
    except Exception as error:
        traceback.print_exc()
        pipe.send({"cause": f"{type(error).__name__}: {error}", "is_done": True})


def run_apart(name: str, options: argparse.Namespace) -> dict[str, Any]:
    """In a fork, which has PyTorch loaded already, and whose crash or hang ends nothing else."""
    context, start = multiprocessing.get_context("fork"), time.monotonic()
    ours, theirs = context.Pipe(duplex=False)
    log = options.results / f"{name}.log"
    child = context.Process(target=_work, args=(name, options.import_only, theirs, log))
    child.start()
    theirs.close()
    record: dict[str, Any] = {"verdict": NOT_BUILT, "kind": MIXED}
    try:
        while not record.pop("is_done", False):
            # A model that PyTorch takes this long to build is not tiny.
            limit = options.timeout // (5 if record["verdict"] == NOT_BUILT else 1)
            if not ours.poll(limit):
                return record | {"cause": f"no answer in {limit} s"}
            record |= ours.recv()
        return record | {"seconds": round(time.monotonic() - start, 1)}
    except EOFError:
        child.join()
        return record | {"cause": f"the process ended with {child.exitcode}"}
    finally:
        child.kill()
        child.join()


def read_results(folder: Path) -> dict[str, dict[str, Any]]:
    files = {name: folder / f"{name}.json" for name in list_architectures()}
    return {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev test --zoo", description=__doc__)
    parser.add_argument("names", nargs="*", help="model types; by default all")
    parser.add_argument("--resume", action="store_true", help="skip those that have a result")
    verdicts = (RIGHT, WRONG, REFUSED, FAILED, NOT_BUILT)
    parser.add_argument(
        "--redo", action="append", choices=verdicts, default=[], help="but not these"
    )
    parser.add_argument("--results", type=Path, default=ROOT / ".out" / "zoo", help="the folder")
    parser.add_argument("--import-only", action="store_true", help="compile and compare nothing")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each plan")
    parser.add_argument("--table", action="store_true", help="only write the manual's table")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in list_architectures()]:
        parser.error(f"transformers has no model type {', '.join(unknown)}")
    if options.import_only:
        options.results /= "imports"
    return options


def main() -> int:
    options = parse_options()
    options.results.mkdir(parents=True, exist_ok=True)
    results = read_results(options.results)
    if options.table:
        if missing := [name for name in list_architectures() if name not in results]:
            sys.exit(f"{len(missing)} architectures have no result; run them with --resume")
        write_table(results)
        return 0
    names = options.names or list(list_architectures())
    kept = {name for name, x in results.items() if x["verdict"] not in options.redo}
    pending = [x for x in names if x not in kept] if options.resume or options.redo else names
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    # One import here loads what each fork would otherwise load again.
    list(try_architecture("llama", imports_only=True))
    gc.freeze()
    for name in pending:
        results[name] = record = run_apart(name, options)
        staged = options.results / "staged"
        staged.write_text(json.dumps(record, indent=1))
        staged.replace(options.results / f"{name}.json")
        cause = " ".join(record.get("cause", "").split())[:200]
        print(f"{name:32} {record.get('seconds', ''):>5} {record['verdict']:9} {cause}", flush=True)
    promised = set() if options.import_only else read_promised()
    verdicts = {name: results[name]["verdict"] for name in names}
    bad = [k for k, x in verdicts.items() if x in (WRONG, FAILED) or (k in promised and x != RIGHT)]
    if bad:
        print(f"wrong, failed or no longer right: {', '.join(bad)}")
    return int(bool(bad))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="programs-") as programs:
        os.environ["SHARDWRIGHT_PROGRAM_CACHE"] = programs
        sys.exit(main())
