"""Matrix products: on the tensor units, or with weights that are read where they lie."""

import math

from etdist.errors import InputError
from etdist.ops.card import WORKSPACE, Card
from etdist.ops.dtypes import DType, as_float, float16, float32, q8_0, result_type
from etdist.ops.elementwise import add, multiply, silu
from etdist.ops.layers import rms_norm
from etdist.ops.layout import Shape, common_shape, dense, divide_up
from etdist.ops.manipulation import matrix_transpose
from etdist.ops.strided import A, common_card, require_arrays, rows_of, run
from memsys.addresses import LINE

PATCH_ROWS, PATCH_COLUMNS = 64, 128  # what a shire computes at a time, as in kernels/gemm.h
FEW_ROWS = 8  # for fewer, it does not pay to arrange weights for the tensor units
MANY_ROWS = 16  # from here on, that also pays for the launches that `linear` would have fused


def matmul(x1: A, x2: A, /) -> A:
    """The matrix product. Leading axes broadcast, and a vector counts as a row or a column."""
    require_arrays("matmul", x1, x2)
    common_card("matmul", [x1, x2])
    dtype = result_type("matmul", x1.dtype, x2.dtype)
    if not x1.ndim or not x2.ndim or x1.shape[-1] != x2.shape[-min(x2.ndim, 2)]:
        raise InputError(f"matmul: the shapes {x1.shape} and {x2.shape} do not fit")
    if x2.ndim == 1:
        if x1.ndim == 2:
            return linear(x2, x1)
        return linear(x1, x2.sliced(None)).sliced((..., 0))
    if x2.ndim == 2 and x2.layout.strides[0] == 1 and math.prod(x1.shape[:-1]) < FEW_ROWS:
        return linear(x1, matrix_transpose(x2))
    if x1.ndim == 1:
        return matmul(x1.sliced(None), x2).sliced((..., 0, slice(None)))

    batch = common_shape("matmul", x1.shape[:-2], x2.shape[:-2])
    (m, k), n = x1.shape[-2:], x2.shape[-1]
    out = x1.new((*batch, m, n), dtype)
    if not k or not out.size:
        out.assign(0)
        return out
    require_workspace(x1.card)
    operand_type = float16 if dtype is float16 and k % 2 == 0 else float32
    a = _on_lines(x1, operand_type, batch)
    if x2.ndim == 2:  # the whole batch is then one tall product
        m, batch = math.prod(batch) * m, ()
    b, count = _on_lines(x2, operand_type, batch), math.prod(batch)
    patches = count * divide_up(m, PATCH_ROWS) * divide_up(n, PATCH_COLUMNS)
    run("product", patches, [out, a, b], "4I2f", count, m, n, k, 1, 0, per_shire=1)
    return out


def linear(
    x: A,
    weight: A,
    bias: A | None = None,
    *,
    gate: A | None = None,
    norm: A | None = None,
    eps: float = 1e-5,
) -> A:
    """`x @ weight.T + bias` in one launch. Many rows of x go to the tensor units, in several.

    With `norm`, x is first `rms_norm(x, norm, eps=eps)`. With `gate`, the product is multiplied by
    `silu(x @ gate.T)`. The bias broadcasts, so it may be a residual.
    """
    given = [each for each in (x, weight, bias, gate, norm) if each is not None]
    require_arrays("linear", x, weight, *given)
    dtype = result_type("linear", *(each.dtype for each in given))
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise InputError(f"linear: x of {x.shape} does not fit weights of {weight.shape}")
    (outputs, depth), eps = weight.shape, as_float("eps", eps)
    for name, operand, shape in ("gate", gate, weight.shape), ("norm", norm, (depth,)):
        if operand is not None and operand.shape != shape:
            raise InputError(f"linear: {name} must have the shape {shape}, not {operand.shape}")

    out, tokens = x.new((*x.shape[:-1], outputs), dtype), math.prod(x.shape[:-1])
    if bias is not None:
        bias = (bias.copied(float32) if bias.dtype is q8_0 else bias).broadcast(out.shape)
    if tokens >= MANY_ROWS and depth:
        result = _on_tensor_units(x.with_dense_rows(float32), weight, gate, norm, eps)
        out.assign(result if bias is None else add(result, bias))
        return out

    weight = weight.with_dense_rows()
    if gate is not None:
        gate = gate.with_dense_rows()
        if gate.dtype is not weight.dtype:
            weight, gate = weight.with_dense_rows(float32), gate.with_dense_rows(float32)
    norm = norm.with_dense_rows(float32) if norm is not None and depth else None
    operands = [out, x.with_dense_rows(float32), weight, gate, norm, bias]
    pairs = tokens * (divide_up(outputs, 2) if gate is None else outputs)
    run("linear", pairs, operands, "3If", tokens, outputs, depth, eps)
    return out


def _on_tensor_units(x: A, weight: A, gate: A | None, norm: A | None, eps: float) -> A:
    """The weights are the left operand, so that only x has to be transposed."""
    x = x if norm is None else rms_norm(x, norm, eps=eps)
    columns = matrix_transpose(x.reshaped((x.size // x.shape[-1], x.shape[-1])))
    columns = _on_lines(columns, float32, ())
    product = matmul(weight, columns)
    if gate is not None:
        product = multiply(product, silu(matmul(gate, columns)))
    return matrix_transpose(product).reshaped((*x.shape[:-1], weight.shape[0]))


def require_workspace(card: Card) -> None:
    if (nbytes := card.device.config.l2scp_bytes) < WORKSPACE.stop:
        raise InputError(
            f"this operator needs {WORKSPACE.stop:,} bytes of scratchpad in each shire, "
            f"but the config gives {nbytes:,}"
        )


def _on_lines(x: A, dtype: DType, batch: Shape) -> A:
    """A matrix for each of the batch, whose rows a tensor load can take: it reads whole lines."""
    wanted = x.broadcast((*batch, *x.shape[-2:]))
    if x.dtype is dtype and wanted.is_addressable:
        _, step, axes = rows_of(*wanted.layout[:2], dtype, x.storage.spread)
        end = 0 if x.storage.buffer is None else x.storage.nbytes
        if step == 1 and math.gcd(x.address, end, *axes[1::2]) % LINE == 0:
            return wanted
    *rows, columns = x.shape
    wide = (*rows, columns + -columns % (LINE // dtype.itemsize))
    padded = x.new(wide, dtype).view(dense(wide)._replace(shape=x.shape))
    padded.assign(x)
    return padded.broadcast(wanted.shape)
