"""Turns a model's checks of its tensors' values into checks that the program makes.

torch.export cannot follow `if labels.max() >= size: raise ...`. But a branch of which one side only
raises is an assertion: the trace takes the other side, and a call fails where Python would raise.
"""

import dis
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from shardwright.importer.sources import is_infrastructure

_JUMPS_IF = {"POP_JUMP_IF_TRUE": True, "POP_JUMP_IF_FALSE": False}
_LEAVES = ("RETURN", "YIELD", "RERAISE")


def _describe_raise(code: Sequence[dis.Instruction], offset: int) -> str | None:
    """None unless the code from `offset` on runs straight into a `raise`."""
    # The message's literal parts, each with its depth on the stack. "" stands for a value.
    texts: list[tuple[int, str]] = []
    depth = 0
    for instruction in (each for each in code if each.offset >= offset):
        if instruction.opname == "RAISE_VARARGS":
            message = re.sub(r"(\.\.\.)+", "...", "...".join(text for _, text in texts))
            return "forward() raises an error" + (f" ({message})" if message else "")
        if instruction.opcode in dis.hasjrel or instruction.opname.startswith(_LEAVES):
            break
        depth += dis.stack_effect(instruction.opcode, instruction.arg)
        if instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str):
            texts.append((depth, instruction.argval))
        elif instruction.opname.startswith("FORMAT_"):
            # The strings within an f-string's braces, such as a format, are not its text.
            texts = [*(x for x in texts if x[0] < depth), (depth, "")]
    return None


def _find_assertion(*, is_in_call: bool) -> tuple[bool, str] | None:
    """If the model's code is at such a branch: the outcome that does not raise, and a message.

    With `is_in_call`, it is in a call whose result is only compared, for such a branch.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    frame = next((x for x in frames if not is_infrastructure(x.f_code.co_filename)), None)
    if frame is None:
        return None
    code = list(dis.get_instructions(frame.f_code))
    ahead = (x for x in code if x.offset >= frame.f_lasti + is_in_call)
    passed = ("TO_BOOL", "EXTENDED_ARG", *(("LOAD_", "COMPARE_OP") if is_in_call else ()))
    jump = next(x for x in ahead if not x.opname.startswith(passed))
    if jump.opname not in _JUMPS_IF:
        return None
    jumps_if = _JUMPS_IF[jump.opname]
    for outcome, offset in ((jumps_if, jump.argval), (not jumps_if, jump.offset + 1)):
        if message := _describe_raise(code, offset):
            return not outcome, message
    return None


def _is_traced(x: object) -> bool:
    return isinstance(x, FakeTensor) and x.constant is None


def _equal(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor | bool:
    return input.shape == other.shape and (input == other).all()


def _allclose(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.isclose(*args, **kwargs).all()


# For the comparisons that give a Python bool, those that give a tensor.
_COMPARISONS: dict[Any, Callable[..., Any]] = {
    torch.equal: _equal,
    torch.Tensor.equal: _equal,
    torch.allclose: _allclose,
    torch.Tensor.allclose: _allclose,
}


class TraceAssertions(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if (
            func in _COMPARISONS
            and any(map(_is_traced, (*args, *kwargs.values())))
            and _find_assertion(is_in_call=True)
        ):
            return _COMPARISONS[func](*args, **kwargs)
        if args and _is_traced(x := args[0]):
            if func is torch._assert:
                torch.ops.aten._assert_async.msg(x.bool().reshape(()), str(args[1]))
                return None
            # torch.distributions checks its arguments so. torch._check_tensor_all() and its kin
            # do too, and take the item().
            if func in (torch._is_all_true, torch.Tensor._is_all_true):
                torch.ops.aten._assert_async.msg(x.all(), "a check in forward() failed")
                return torch.tensor(True)
            if func is torch.Tensor.item and _find_assertion(is_in_call=True):
                return x.reshape(())
            if func is torch.Tensor.__bool__ and (found := _find_assertion(is_in_call=False)):
                outcome, message = found
                holds = x.bool() if outcome else x.logical_not()
                torch.ops.aten._assert_async.msg(holds.reshape(()), message)
                return outcome
        return func(*args, **kwargs)
