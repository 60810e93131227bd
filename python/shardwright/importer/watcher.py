"""Finds the Python state that forward() reads and changes, which torch.export does not see.

The watcher starts at the module, and follows what forward() gets hold of. An object's attributes
are followed as they are read, through a `__getattribute__` that its class has for the time of the
trace. A container is followed whole. A function leads to its closure, and code that runs to the
globals that it names. Each read becomes a guard, and everything reached is compared afterwards for
changes.
"""

import argparse
import collections
import contextlib
import functools
import inspect
import io
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, MutableMapping, Set
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn.modules import module as nn_module

from shardwright.errors import Error
from shardwright.guards import ABSENT, Guards, is_plain, is_same
from shardwright.importer import effects, holders, sources
from shardwright.importer.attribute_reads import AttributeReads, is_immutable_class
from shardwright.importer.bytecode import globals_in, names_in
from shardwright.importer.effects import Change, Snapshot
from shardwright.modes import unobserved

_MEMBERS = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# The attributes that every torch.nn.Module has. `guard_structure` guards those that matter.
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}
# A recurrent layer lists its parameters again when it finds the traced ones in their place.
_RNN_LISTS = ("_flat_weights", "_flat_weight_refs")


class Watcher:
    """For one trace of `root`. It must be made before torch.export swaps the module's tensors."""

    def __init__(self, root: torch.nn.Module):
        self.guards = Guards()
        # The real tensors that forward() reached other than as members of `root`, by their ids.
        self.tensors: dict[int, torch.Tensor] = {}
        # For an attribute's label or a variable's name, a line that reaches it.
        self.lines: dict[str, str] = {}
        self._tensors_before: list[tuple[str, torch.Tensor, int, torch.Tensor | None]] = []
        self._modules = dict(root.named_modules())
        self._own_dicts = {id(vars(module)) for module in self._modules.values()}
        self._seen: dict[int, object] = {}
        self._snapshots: dict[object, Snapshot] = {}
        # The attributes read so far from each watched object, by the id of its __dict__.
        self._reads: dict[int, set[str]] = {}
        self._attribute_reads = AttributeReads(self._on_read)
        # The user's Python modules so far, and the names that the user's code may read in them.
        self._python_modules: list[ModuleType] = []
        self._attribute_names: set[str] = set()
        # Iterators found in containers, with their lengths. forward() may never advance them.
        self._iterators: dict[int, tuple[str, Any, int]] = {}
        self._find_slots: Callable[[type], list[str]] = functools.cache(_find_slots)
        self._is_busy = False
        self._hooks: list[tuple[str, object]] = []
        for path, module in self._modules.items():
            self._guard_structure(module, path)
        functions = vars(torch.nn.functional).values()
        self.guards.add_elements(functions, "a function of torch.nn.functional")
        for kind in _HOOKS:
            hooks = getattr(nn_module, f"_global{kind}")
            self.guards.add_elements(hooks.values(), "the hooks of all modules")
            self._hooks += [("a hook of all modules", hook) for hook in hooks.values()]

    @contextlib.contextmanager
    def watching(self) -> Iterator[list[Change]]:
        """When it ends, what forward() changed is undone, and is in the list."""
        changes: list[Change] = []
        try:
            with self._attribute_reads:
                for path, module in self._modules.items():
                    self.follow(path, module)
                for label, hook in self._hooks:
                    self.follow(label, hook)
                yield changes
        finally:
            changes += [change for each in self._snapshots.values() for change in each.changes()]
            for change in changes:
                change.undo()
            changes[:] = [change for change in changes if change.key not in _RNN_LISTS]
            written = self._undo_tensor_writes()
        if written:
            raise Error(f"forward() modifies '{written[0]}' in place; register it as a buffer")
        for _, iterator, length in self._iterators.values():
            if operator.length_hint(iterator) != length:
                self.refuse_if_iterator(iterator)

    def follow(self, label: str, value: Any) -> None:
        """forward() can reach `value`. `label` is what the user calls it."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            pending = [(label, value)]
            while pending:
                label, value = pending.pop()
                if not is_plain(value) and value is not ABSENT and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    pending += self._explore(label, value)
        finally:
            self._is_busy = was_busy

    def follow_code(self, code: CodeType, variables: dict[str, Any]) -> None:
        """`code` is about to run with these globals."""
        for label, value in self._explore_code(code, variables):
            self.follow(label, value)

    def refuse_if_iterator(self, value: object) -> None:
        """forward() uses `value`, which may be an iterator from outside it."""
        if id(value) in self._iterators:
            raise Error(
                f"{sources.current_line()}: forward() uses the iterator "
                f"'{self._iterators[id(value)][0]}', which a compiled step would not advance; "
                "pass its next value as a tensor argument"
            )

    def record_reads(self, record: object) -> set[str]:
        """Gives a set that gets the names of the attributes that forward() reads. No guards."""
        if not (hasattr(record, "__dict__") and self._attribute_reads.report_for(type(record))):
            return set(getattr(record, "__dict__", ()))
        return self._reads.setdefault(id(vars(record)), set())

    def _explore(self, label: str, value: Any) -> list[tuple[str, Any]]:
        """Guards `value`, and gives what it leads to at once."""
        if type(value) in weakref.ProxyTypes:  # It would pass for what it refers to.
            return self._explore_holder(label, value)
        if issubclass(type(value), torch.nn.Module):  # Most are, and each test below costs a read.
            return self._explore_contents(label, value) + self._explore_object(label, value)
        if isinstance(value, torch.Tensor):
            return self._explore_tensor(label, value)
        if isinstance(value, FunctionType):
            return self._explore_function(value)
        if isinstance(value, MethodType):
            return [(label, value.__func__), (label, value.__self__)]
        if isinstance(value, staticmethod | classmethod):
            return [(label, value.__func__)]
        if isinstance(value, property):
            return [(label, value.fget)]
        if isinstance(value, functools.partial):
            return [(label, value.func), (label, value.args), (label, value.keywords)]
        if isinstance(value, type):
            return self._explore_class(value)
        if isinstance(value, ModuleType) and _is_own_python_module(value):
            self._python_modules.append(value)
            return self._guard_python_modules([value], self._attribute_names)
        if isinstance(value, ModuleType | io.IOBase):
            return []
        if isinstance(value, Iterator) and sources.is_standard_class(type(value)):
            self._iterators[id(value)] = label, value, operator.length_hint(value)
            if not label.endswith("]"):
                self.refuse_if_iterator(value)
        return self._explore_contents(label, value) + self._explore_object(label, value)

    def _explore_tensor(self, label: str, tensor: torch.Tensor) -> list[tuple[str, Any]]:
        if not is_fake(tensor):
            self.tensors[id(tensor)] = tensor
        if not is_fake(tensor) and not tensor.is_inference():
            # torch.export runs some ops on such a tensor for real. A parameter may be too large
            # to copy, or be on the devices.
            with unobserved():
                old = tensor.clone() if type(tensor) is torch.Tensor else None
                self._tensors_before.append((label, tensor, tensor._version, old))
        return []

    def _explore_contents(self, label: str, value: Any) -> list[tuple[str, Any]]:
        where = f"'{label}'"
        if isinstance(value, dict):
            self.guards.add_mapping(value, where)
            self._snapshots[id(value)] = Snapshot(value, label)
            return [(f"{label}[{key!r}]", item) for key, item in value.items()]
        if isinstance(value, numpy.ndarray):
            before = value.copy()
            self.guards.add_check(lambda: is_same(value, before), where)
        elif isinstance(value, list | set | collections.deque | bytearray):
            self.guards.add_elements(value, where)
        elif not isinstance(value, tuple):
            return []
        if not isinstance(value, tuple):
            self._snapshots[id(value)] = Snapshot(effects.view_of_contents(value), label)
        return [] if isinstance(value, numpy.ndarray) else [(label, item) for item in value]

    def _explore_object(self, label: str, value: Any) -> list[tuple[str, Any]]:
        kind = type(value)
        is_module = isinstance(value, torch.nn.Module)
        if sources.is_standard_class(kind) and kind is not argparse.Namespace:
            return self._explore_holder(label, value)
        is_ours = kind.__module__.startswith("shardwright.") and not is_module
        if is_ours or is_immutable_class(kind):
            return []
        found: list[tuple[str, Any]] = [(label, kind)]
        if slots := self._find_slots(kind):
            read = lambda: {k: getattr(value, k) for k in slots if hasattr(value, k)}  # noqa: E731
            found += self._guard_view(effects.view_of_attributes(value, read), label, slots)
        if inspect.getattr_static(value, "__dict__", None) is None:
            return found
        attributes = vars(value)
        if not self._attribute_reads.report_for(kind):
            return [*found, (label, attributes)]
        self._reads.setdefault(id(attributes), set())
        self._snapshots[id(attributes)] = Snapshot(attributes, label)
        if is_module:
            found += self._explore_module(label, value)
        return found

    def _explore_holder(self, label: str, holder: Any) -> list[tuple[str, Any]]:
        if (read := holders.find_reader(type(holder))) is None:
            return []
        held = read(holder)
        self.guards.add_check(lambda: is_same(read(holder), held), f"'{label}'")
        return [(label, held)]

    def _explore_module(self, label: str, module: torch.nn.Module) -> list[tuple[str, Any]]:
        attributes = vars(module)
        for name in _MODULE_INTERNALS & attributes.keys():
            if isinstance(part := attributes[name], dict | set):
                view = part if isinstance(part, dict) else effects.view_of_contents(part)
                self._snapshots[id(part)] = Snapshot(view, label)
        if id(attributes) in self._own_dicts:
            return []
        self._guard_structure(module, label)
        parts = (attributes[name].items() for name in (*_MEMBERS, *_HOOKS))
        return [(f"{label}.{key}", member) for part in parts for key, member in part]

    def _explore_class(self, kind: type) -> list[tuple[str, Any]]:
        """The data of the user's own classes, which code may read through the class's name."""
        found = []
        for base in kind.__mro__:
            file = sources.file_of_class(base)
            if sources.is_standard_class(base) or sources.is_installed(file):
                continue
            if base is not kind:
                found.append((base.__name__, base))
                continue
            members = vars(base)
            names = [name for name in members if not name.startswith(("__", "_abc_"))]
            view = effects.view_of_attributes(base, lambda members=members: members)  # type: ignore[misc]
            data = [name for name in names if not hasattr(type(members[name]), "__get__")]
            found += self._guard_view(view, base.__name__, data)
            shared = [x for x in names if isinstance(members[x], staticmethod | classmethod)]
            found += [(base.__name__, members[name]) for name in shared]
        return found

    def _explore_function(self, function: FunctionType) -> list[tuple[str, Any]]:
        """Of a library's function, only the settings count, and what a decorator wraps."""
        code = function.__code__
        is_own = not sources.is_installed(code.co_filename)
        found: list[tuple[str, Any]] = []
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            view = effects.view_of_cell(cell)
            if is_own and id(cell) not in self._seen:
                self._seen[id(cell)] = cell
                self.guards.add_entry(view, "cell_contents", f"'{name}'")
                self._snapshots[id(cell)] = Snapshot(view, name)
            if is_own or isinstance(view.get("cell_contents"), FunctionType):
                found.append((name, view.get("cell_contents")))
        if is_own:
            for name in code.co_freevars:
                self.lines.setdefault(name, sources.line_of(function))
            defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            found += [(function.__name__, value) for value in (*defaults, vars(function))]
        return found

    def _explore_code(self, code: CodeType, variables: dict[str, Any]) -> list[tuple[str, Any]]:
        is_own = not sources.is_installed(code.co_filename)
        found = self._guard_globals(variables, globals_in(code), is_own=is_own)
        if is_own:
            for name in globals_in(code):
                self.lines.setdefault(name, f"{code.co_filename}:{code.co_firstlineno}")
            names = names_in(code) - self._attribute_names
            self._attribute_names |= names
            found += self._guard_python_modules(self._python_modules, names)
            # The code may import a Python module in its own body, so try its names in sys.modules.
            found += [(name, sys.modules[name]) for name in names if name in sys.modules]
        return found

    def _guard_python_modules(
        self, modules: Collection[ModuleType], names: Set[str]
    ) -> list[tuple[str, Any]]:
        return [
            found
            for module in modules
            for found in self._guard_globals(vars(module), names & vars(module).keys(), is_own=True)
        ]

    def _guard_globals(
        self, variables: dict[str, Any], names: Any, *, is_own: bool
    ) -> list[tuple[str, Any]]:
        found = []
        for name in names:
            value = variables.get(name, ABSENT)
            is_new = (id(variables), name) not in self._snapshots
            if is_new and (is_own or is_plain(value)):
                self._snapshots[id(variables), name] = Snapshot(variables, "", [name])
                self.guards.add_entry(variables, name, f"'{name}'")
            if is_own:
                found.append((name, value))
        return found

    def _guard_view(
        self, view: MutableMapping[str, Any], label: str, names: list[str]
    ) -> list[tuple[str, Any]]:
        self._snapshots[id(view)] = Snapshot(view, label, names)
        for name in names:
            self.guards.add_entry(view, name, f"'{label}.{name}'")
        return [(f"{label}.{name}", view.get(name)) for name in names]

    def _guard_structure(self, module: torch.nn.Module, path: str) -> None:
        attributes, where = vars(module), f"'{path}'" if path else "the module"
        for name in (*_MEMBERS, *_HOOKS):
            # Some libraries assign a new dictionary instead of editing this one, so guard both
            # ways.
            self.guards.add_entry(attributes, name, where)
            self.guards.add_elements(attributes[name].values(), f"the {name[1:]} of {where}")
        if id(attributes) in self._own_dicts:
            hooks = [hook for name in _HOOKS[:2] for hook in attributes[name].values()]
            self._hooks += [(f"a hook of {where}", hook) for hook in hooks]

    def _on_read(self, instance: Any, name: str, is_custom: bool) -> None:
        if self._is_busy:
            return
        attributes = object.__getattribute__(instance, "__dict__")
        reads = self._reads.get(id(attributes))
        if reads is None or name in reads:
            return
        reads.add(name)
        is_module = issubclass(type(instance), torch.nn.Module)
        reads_all = name == "__dict__" and not is_module
        if reads_all or (is_custom and id(attributes) not in self._snapshots):
            reads.update(attributes)
        snapshot = self._snapshots.get(id(attributes))
        if snapshot is None or snapshot.has_changed(name):
            return
        self._is_busy = True
        try:
            label = f"{snapshot.label}.{name}".lstrip(".")
            if reads_all:
                self.guards.add_mapping(attributes, f"'{snapshot.label}'")
                self.follow(snapshot.label, tuple(attributes.values()))
            elif not (is_module and self._is_structure(attributes, name)):
                self._guard_attribute(instance, attributes, name, label, is_custom=is_custom)
        finally:
            self._is_busy = False

    def _is_structure(self, attributes: dict[str, Any], name: str) -> bool:
        # The step decides which mode the traced modules are in.
        is_mode = name == "training" and id(attributes) in self._own_dicts
        return is_mode or name in _MODULE_INTERNALS or any(name in attributes[k] for k in _MEMBERS)

    def _guard_attribute(
        self, instance: Any, attributes: dict[str, Any], name: str, label: str, *, is_custom: bool
    ) -> None:
        owner = next((base for base in type(instance).__mro__ if name in vars(base)), None)
        is_torchs = owner is not None and owner in torch.nn.Module.__mro__
        is_special = name.startswith("__") and name != "__call__"
        if is_special or (is_torchs and name not in attributes and name != "forward"):
            return
        where = f"'{label}'"
        self.guards.add_entry(attributes, name, where)
        if owner is None or not callable(vars(owner)[name]):
            self.lines[label] = sources.current_line()
        if name in attributes:
            value = attributes[name]
        elif owner is not None:
            self.guards.add_entry(_class_dict(owner), name, where)
            value = vars(owner)[name]
        else:
            value = ABSENT
        if is_custom and name not in attributes and not hasattr(type(value), "__get__"):
            value = getattr(instance, name, ABSENT)
            self.guards.add_check(lambda: is_same(getattr(instance, name, ABSENT), value), where)
        self.follow(label, value)
        # A call through super() is not reported as a read, so follow the inherited methods too.
        for base in type(instance).__mro__:
            if base is not owner and isinstance(inherited := vars(base).get(name), FunctionType):
                self.follow(label, inherited)

    def _undo_tensor_writes(self) -> list[str]:
        with unobserved():
            written = [entry for entry in self._tensors_before if entry[1]._version != entry[2]]
            for _, tensor, _, old in written:
                if old is not None:
                    tensor.copy_(old)
        return [label for label, *_ in written]


@functools.lru_cache(maxsize=4096)
def _class_dict(kind: type) -> Any:
    """One view for each class, so that its instances share their guards."""
    return vars(kind)


def _find_slots(kind: type) -> list[str]:
    members = inspect.getmembers_static(kind, inspect.ismemberdescriptor)
    return [name for name, _ in members if not name.startswith("__")]


def _is_own_python_module(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    return isinstance(file, str) and not sources.is_installed(file)
