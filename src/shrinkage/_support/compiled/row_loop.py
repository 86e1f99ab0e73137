"""Machine code that applies a loss to each row of a panel."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from shrinkage._support.compiled.lanes import LANES, at, shuffled
from shrinkage._support.compiled.tracing import Traced

# The rows of the two small panels: the intercepts and three settings; and the sums of derivatives and of losses.
CONSTANTS = 4
TOTAL, LOSS, SUMS = range(3)
_WHOLE = ir.IntType(64)


def row_loop(formula: Callable[..., Any], joined: int) -> Any:
    """For kernels: a function of one tuple, `(panel, height, constants, sums, y, weights, offset)`.

    The first `height` rows of the panel are linear predictors less intercepts and offset. It overwrites them with
    the weighted derivatives of `formula`, and adds to `sums`. y and the offset have a row for each of the `joined`
    outputs that the formula takes at once. An offset with one column serves all rows.
    """

    def typed(typing: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
            values = cgutils.unpack_tuple(builder, packed[0])
            arrays = (
                context.make_array(arguments[i])(context, builder, values[i]) for i in (0, 2, 3, 4, 5, 6)
            )
            (panel, constants, sums, *per_row), dtype = arrays, arguments[0].dtype
            lanes = ir.VectorType(context.get_data_type(dtype), LANES * joined)
            parts = builder.udiv(builder.extract_value(panel.shape, 1), _WHOLE(lanes.count))
            with cgutils.for_range(builder, parts) as part:
                code = _Code(builder, lanes, part.index, builder.extract_value(panel.strides, 0))
                code.loop(formula, values[1], panel, constants, sums, *per_row)

        return types.void(arguments), generate

    return intrinsic(typed)


class _Code(NamedTuple):
    """Writes the loop for one `part` of the panels: the `lanes` that the formula takes at once."""

    builder: Any
    lanes: Any
    part: Any
    stride: Any

    def loop(
        self, formula: Callable[..., Any], height: Any, panel: Any, constants: Any, sums: Any, y: Any, weights: Any,
        offset: Any,
    ) -> None:  # fmt: skip
        builder = self.builder
        intercepts, *settings = (self.read(constants, _WHOLE(row)) for row in range(CONSTANTS))
        totals = [
            cgutils.alloca_once_value(builder, self.read(sums, _WHOLE(row)).value) for row in range(SUMS)
        ]
        offsets = builder.icmp_signed(">", builder.extract_value(offset.shape, 1), _WHOLE(1))
        with cgutils.for_range(builder, height) as loop:
            row, weight = loop.index, self.spread(weights, loop.index)
            eta = self.read(panel, row) + (
                intercepts + self.spread(offset, builder.select(offsets, row, _WHOLE(0)))
            )
            loss, slope = (own * weight for own in formula(eta, self.spread(y, row), *settings))
            builder.store(slope.value, self.place(panel, row), align=4)
            for total, term in zip(totals, (slope, loss), strict=True):
                builder.store(builder.fadd(builder.load(total), term.value), total)
        for row, total in enumerate(totals):
            builder.store(builder.load(total), self.place(sums, _WHOLE(row)), align=4)

    def place(self, panel: Any, row: Any) -> Any:
        first = self.builder.gep(panel.data, [self.builder.mul(self.part, _WHOLE(self.lanes.count))])
        return at(self.builder, self.builder.ptrtoint(first, _WHOLE), self.stride, row, self.lanes)

    def read(self, panel: Any, row: Any) -> Traced:
        return Traced(self.builder, self.builder.load(self.place(panel, row), align=4))

    def spread(self, array: Any, row: Any) -> Traced:
        """A row's number in all lanes; from a matrix, its number for each output."""
        builder, axes = self.builder, array.shape.type.count
        count, length = (
            self.lanes.count // LANES if axes > 1 else 1,
            builder.extract_value(array.shape, axes - 1),
        )
        numbers = ir.VectorType(self.lanes.element, count)(None)
        for output in map(_WHOLE, range(count)):
            cell = builder.load(builder.gep(array.data, [builder.add(row, builder.mul(length, output))]))
            numbers = builder.insert_element(numbers, builder.fptrunc(cell, self.lanes.element), output)
        return Traced(builder, shuffled(builder, numbers, [place // LANES for place in range(LANES * count)]))
