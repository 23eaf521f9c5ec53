"""Row sets as bit masks, and the SIMD loops over them that dominate the sampler's run time.

Rows are stored in blocks of 256. A block's mask is eight 32-bit lanes, and row `8 * bit + lane` is that bit of
that lane, so one shift selects eight adjacent rows. LLVM does not auto-vectorise this form, so the loops are
written in its portable vector types.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils

LANES = 8
BITS = 32
BLOCK_ROWS = LANES * BITS
WORDS_PER_BLOCK = BLOCK_ROWS // 64
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
INT_VECTOR = ir.VectorType(ir.IntType(BITS), LANES)

# A word with only one of these bits set is, as a float, a power of two. Multiplying by it selects
# rows exactly, in fewer instructions than a compare and select.
FLAG_BITS = (29, 30)
FLAG_VALUES = (2.0**-63, 2.0)

# Kernels do not allocate, so reference counting, which costs more than the small loops, is disabled.
JIT_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINE_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True}
kernel = njit(fastmath={"reassoc", "contract"}, **INLINE_OPTIONS, **JIT_OPTIONS)
intrinsic: Any = extending.intrinsic  # Its type hints expect callers to pass the typing context.


def pad_to_blocks(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Return a copy that is zero-padded to whole blocks and aligned to a cache line."""
    size = -(-len(values) // BLOCK_ROWS) * BLOCK_ROWS
    buffer: np.ndarray = np.zeros(size + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    buffer[start : start + len(values)] = values
    return buffer[start : start + size]


def to_mask_order(values: np.ndarray) -> np.ndarray:
    """Pad and reorder `values` so that `pack_mask` turns a condition on them into a mask."""
    return pad_to_blocks(values, values.dtype.type).reshape(-1, BITS, LANES).transpose(0, 2, 1).ravel()


def pack_mask(is_member: np.ndarray) -> np.ndarray:
    return np.packbits(is_member, axis=-1, bitorder="little").view(np.uint64)


def _emit_vector_loop(
    context: Any, builder: Any, signature: Any, arguments: Any, emit_vector: Callable, is_reversed: bool = False
) -> None:
    """Emit a loop over the mask in the first argument, calling `emit_vector(bit, flags, get_address)` per 8 rows.

    `flags` is `FLAG_VALUES[bit % 2]` for rows in the mask and zero for others. `get_address(i)` points to those
    rows in array argument i.
    """

    def get_array(argument_index: int) -> Any:
        return context.make_array(signature.args[argument_index])(context, builder, arguments[argument_index])

    mask = get_array(0)
    constant = mask.nitems.type
    block_count = builder.udiv(mask.nitems, constant(WORDS_PER_BLOCK))
    with cgutils.for_range(builder, block_count) as loop:
        block = builder.sub(builder.sub(block_count, constant(1)), loop.index) if is_reversed else loop.index
        lanes = builder.load(builder.gep(builder.bitcast(mask.data, INT_VECTOR.as_pointer()), [block]), align=4)
        for bit in sorted(range(BITS), reverse=is_reversed):
            index = builder.add(builder.mul(block, constant(BITS)), constant(bit))

            def get_address(argument_index: int, index: Any = index) -> Any:
                return builder.gep(builder.bitcast(get_array(argument_index).data, FLOAT_VECTOR.as_pointer()), [index])

            flag_bit = FLAG_BITS[bit % 2]
            shift = builder.shl if flag_bit > bit else builder.lshr
            shifted_lanes = shift(lanes, INT_VECTOR([abs(flag_bit - bit)] * LANES))
            emit_vector(
                bit,
                builder.bitcast(builder.and_(shifted_lanes, INT_VECTOR([1 << flag_bit] * LANES)), FLOAT_VECTOR),
                get_address,
            )


def _emit_pairwise_sum(builder: Any, terms: list) -> Any:
    half = len(terms) // 2
    return (
        builder.fadd(_emit_pairwise_sum(builder, terms[:half]), _emit_pairwise_sum(builder, terms[half:]))
        if half
        else terms[0]
    )


def _emit_multiply_add(builder: Any, first: Any, second: Any, base: Any) -> Any:
    return builder.fadd(builder.fmul(first, second, flags=["contract"]), base, flags=["contract"])


def _emit_flag_rescale(builder: Any, vector: Any, bit: int) -> Any:
    return builder.fmul(vector, FLOAT_VECTOR([1 / FLAG_VALUES[bit % 2]] * LANES))


@intrinsic
def _sum_masked_simd(_: Any, mask: Any, values: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Multiple accumulators break the dependency chain between additions.
        accumulators = [cgutils.alloca_once_value(builder, FLOAT_VECTOR(None)) for _ in range(8)]

        def emit_vector(bit: int, flags: Any, get_address: Callable) -> None:
            accumulator, rows = accumulators[bit % len(accumulators)], builder.load(get_address(1), align=4)
            builder.store(_emit_multiply_add(builder, flags, rows, builder.load(accumulator)), accumulator)

        _emit_vector_loop(context, builder, signature, arguments, emit_vector)
        even, odd = (
            _emit_pairwise_sum(builder, [builder.load(part) for part in accumulators[bit::2]]) for bit in (0, 1)
        )
        lanes = builder.fadd(_emit_flag_rescale(builder, even, 0), _emit_flag_rescale(builder, odd, 1))
        total = _emit_pairwise_sum(
            builder, [builder.extract_element(lanes, INT_VECTOR.element(i)) for i in range(LANES)]
        )
        return builder.fpext(total, ir.DoubleType())

    return types.float64(mask, values), generate_code


@intrinsic
def _add_masked_simd(_: Any, mask: Any, values: Any, amount: Any, weights: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scalar_vector = builder.insert_element(FLOAT_VECTOR(None), arguments[2], INT_VECTOR.element(0))
        amounts = [
            _emit_flag_rescale(builder, builder.shuffle_vector(scalar_vector, scalar_vector, INT_VECTOR(None)), bit)
            for bit in (0, 1)
        ]

        def emit_vector(bit: int, flags: Any, get_address: Callable) -> None:
            if weights != types.none:
                flags = builder.fmul(flags, builder.load(get_address(3), align=4))
            rows = builder.load(get_address(1), align=4)
            builder.store(_emit_multiply_add(builder, flags, amounts[bit % 2], rows), get_address(1), align=4)

        # Sums iterate forwards, so the last rows are the ones still in the L1 cache.
        _emit_vector_loop(context, builder, signature, arguments, emit_vector, is_reversed=True)

    return types.none(mask, values, types.float32, weights), generate_code


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel
def sum_masked(mask: np.ndarray, values: np.ndarray) -> float:
    return _sum_masked_simd(mask, values)


@kernel
def add_masked(mask: np.ndarray, values: np.ndarray, amount: float, weights: np.ndarray) -> None:
    """Add `amount` times the row's weight to each row of `values` in `mask`. Empty `weights` mean all ones."""
    if len(weights):
        _add_masked_simd(mask, values, amount, weights)
    else:
        _add_masked_simd(mask, values, amount, None)


@kernel
def sum_intersection_weight(
    first_mask: np.ndarray, second_mask: np.ndarray, weights: np.ndarray, scratch: np.ndarray
) -> float:
    """Return the total weight of the rows that are in both masks."""
    if len(weights):
        for word in range(len(first_mask)):
            scratch[word] = first_mask[word] & second_mask[word]
        return sum_masked(scratch, weights)
    count = 0
    for word in range(len(first_mask)):
        count += _count_bits(first_mask[word] & second_mask[word])
    return count


@kernel
def split_mask(parent: np.ndarray, rule: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    """Partition `parent` by `rule` into `left` and `right`. Return whether both are non-empty."""
    any_left = any_right = np.uint64(0)
    for word in range(len(parent)):
        left_bits = parent[word] & rule[word]
        right_bits = parent[word] ^ left_bits
        left[word] = left_bits
        right[word] = right_bits
        any_left |= left_bits
        any_right |= right_bits
    return any_left != 0 and any_right != 0
