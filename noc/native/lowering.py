"""Compiles one routine to LLVM text with Numba, after teaching Numba about views."""

import enum
import operator
import types as python_types
from typing import Any, get_args

from llvmlite import ir
from numba.core import compiler, registry, types
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from noc.native.primitives import greatest, identity, least
from noc.native.routines import Routine, entry_of
from noc.native.structs import LAYOUTS, Bytes, Counts, View, Words, kind_of, size_of

I64 = ir.IntType(64)
ELEMENTS = {Words: I64, Counts: ir.IntType(32), Bytes: ir.IntType(8)}


class ViewType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(repr(kind))


def _numba_type(kind: Any) -> Any:
    return types.int64 if kind in (int, bool, None) else ViewType(kind)


register_model(ViewType)(lambda manager, view: models.PrimitiveModel(manager, view, I64))


@templates.infer_getattr
class FieldTyping(templates.AttributeTemplate):  # type: ignore[misc]
    key = ViewType

    def generic_resolve(self, view: ViewType, name: str) -> Any:
        return types.int64 if name == "pointer" else _numba_type(kind_of(view.kind, name))


class IndexTyping(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        view, *rest = arguments
        if not isinstance(view, ViewType):
            return None
        if len(rest) == 2:
            return types.none(view, types.int64, types.int64)
        element = int if view.kind in ELEMENTS else get_args(view.kind)[0]
        return _numba_type(element)(view, types.int64)


templates.infer_global(operator.getitem)(IndexTyping)
templates.infer_global(operator.setitem)(IndexTyping)


def _cell(builder: Any, base: Any, offset: Any, element: Any) -> Any:
    start = builder.inttoptr(base, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), element.as_pointer())


def _get_field(_: Any, builder: Any, view: ViewType, base: Any, name: str) -> Any:
    if name == "pointer":
        return base
    offset, _, is_inline = LAYOUTS[view.kind][name]
    if is_inline:
        return builder.add(base, I64(offset))
    return builder.load(_cell(builder, base, I64(offset), I64))


def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    view, given = signature.args
    offset, _, is_inline = LAYOUTS[view.kind][name]
    assert not is_inline, f"{name} is embedded, and cannot be assigned"
    value = context.cast(builder, arguments[1], given, _numba_type(kind_of(view.kind, name)))
    builder.store(value, _cell(builder, arguments[0], I64(offset), I64))


def _index(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0].kind
    base, index, *stored = arguments
    offset = builder.mul(index, I64(size_of(kind)))
    if kind not in ELEMENTS:
        return builder.add(base, offset)
    cell = _cell(builder, base, offset, ELEMENTS[kind])
    if not stored:
        return builder.zext(builder.load(cell, align=1), I64)
    builder.store(builder.trunc(stored[0], ELEMENTS[kind]), cell, align=1)
    return context.get_dummy_value()


lower_getattr_generic(ViewType)(_get_field)
lower_setattr_generic(ViewType)(_set_field)
lower_builtin(operator.getitem, ViewType, types.int64)(_index)
lower_builtin(operator.setitem, ViewType, types.int64, types.int64)(_index)


def _for_numba(value: Any) -> Any:
    """Return what a global name stands for inside a routine."""
    if isinstance(value, Routine):
        signature = _numba_type(value.result)(*map(_numba_type, value.parameters))
        return types.ExternalFunction(value.symbol, signature)
    if isinstance(value, type) and issubclass(value, View):
        return types.ExternalFunction(entry_of(identity).symbol, ViewType(value)(types.int64))
    if isinstance(value, enum.EnumType):
        constants = python_types.ModuleType(value.__name__)
        members: Any = value.__members__
        vars(constants).update({name: member.value for name, member in members.items()})
        return constants
    return value


def lower(routine: Routine) -> tuple[str, str]:
    """Return Numba's LLVM module for a routine, and the name of the function in it."""
    body = routine.source
    assert isinstance(body, python_types.FunctionType)
    scope = {"min": least, "max": greatest, **body.__globals__}
    names = {name: _for_numba(scope[name]) for name in body.__code__.co_names if name in scope}
    names |= {"__name__": body.__module__, "__builtins__": scope["__builtins__"]}

    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = True
    flags.error_model = "numpy"  # nothing raises, so no routine can fail silently
    result = compiler.compile_extra(
        registry.cpu_target.typing_context,
        registry.cpu_target.target_context,
        python_types.FunctionType(body.__code__, names),
        tuple(map(_numba_type, routine.parameters)),
        _numba_type(routine.result) if routine.result else types.none,
        flags,
        {},
    )
    # Routines rely on integers that wrap.
    return result.library.get_llvm_str().replace(" nsw ", " "), result.fndesc.mangled_name
