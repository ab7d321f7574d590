"""Any circuit's Pauli expectations and their adjoint gradients, as Triton kernels. Importing it needs Triton.

The sample is the last axis of every array, so neighbouring threads read neighbouring numbers whichever
amplitudes a gate mixes. A thread holds one cell of one sample in its registers: the 2^SIZE amplitudes that
the gates of a pass mix. States have the shape (part, amplitude, sample), and one part if they are REAL.
"""

import triton
import triton.language as tl

from flawlight.kernels import quaternions

_product, _turned = triton.jit(quaternions.product), triton.jit(quaternions.turned)
_torque, _torque_before = triton.jit(quaternions.torque), triton.jit(quaternions.torque_before)

# Triton would otherwise compile a kernel again for each of these that is 1 or a multiple of 16.
_kernel = triton.jit(do_not_specialize=["at", "count", "width", "samples"])


@triton.jit
def _threads(count: tl.tensor, samples: tl.tensor, BLOCK: tl.constexpr) -> tl.tuple:
    """Return each thread's item of `count`, its sample, and whether it has any."""
    thread = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return thread // samples, thread % samples, thread // samples < count


@triton.jit
def _turn_at(
    at: tl.tensor,
    values: tl.tensor,
    slots: tl.tensor,
    rates: tl.tensor,
    axes: tl.tensor,
    samples: tl.tensor,
    is_used: tl.tensor,
) -> tl.tuple:
    """Return a turn's quaternion. `values` points at each sample's first slot."""
    slot = tl.load(slots + at)
    half = tl.load(rates + at) * tl.load(values + slot * samples, is_used & (slot >= 0), 1).to(tl.float64) / 2
    sin, axis = tl.sin(half), axes + 3 * at
    return tl.cos(half), sin * tl.load(axis), sin * tl.load(axis + 1), sin * tl.load(axis + 2)


@_kernel
def fuse(
    fused: tl.tensor,
    values: tl.tensor,
    gates: tl.tensor,
    slots: tl.tensor,
    rates: tl.tensor,
    axes: tl.tensor,
    samples: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `fused` (gate, 4, sample) with each gate's quaternion, given the `values` (slot, sample)."""
    blocks = tl.cdiv(samples, BLOCK)
    gate, sample = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    zero, is_used = tl.zeros([BLOCK], tl.float64), sample < samples
    whole = zero + 1, zero, zero, zero
    for at in range(tl.load(gates + 2 * gate), tl.load(gates + 2 * gate + 1)):
        whole = _product(_turn_at(at, values + sample, slots, rates, axes, samples, is_used), whole)
    for part in tl.static_range(4):
        tl.store(fused + (4 * gate.to(tl.int64) + part) * samples + sample, whole[part], is_used)


@_kernel
def unfuse(
    slopes: tl.tensor,
    torques: tl.tensor,
    values: tl.tensor,
    gates: tl.tensor,
    slots: tl.tensor,
    rates: tl.tensor,
    axes: tl.tensor,
    samples: tl.tensor,
    REAL: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add the derivatives to `slopes` (slot, sample), given the `torques` (gate, axis, sample)."""
    blocks = tl.cdiv(samples, BLOCK)
    gate, sample = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    zero, is_used = tl.zeros([BLOCK], tl.float64), sample < samples
    own = torques + gate.to(tl.int64) * (1 if REAL else 3) * samples + sample
    if REAL:
        x, y, z = zero, zero + tl.load(own, is_used), zero
    else:
        x, y = zero + tl.load(own, is_used), zero + tl.load(own + samples, is_used)
        z = zero + tl.load(own + 2 * samples, is_used)
    for at in range(tl.load(gates + 2 * gate + 1) - 1, tl.load(gates + 2 * gate) - 1, -1):
        slot, axis = tl.load(slots + at), axes + 3 * at
        slope = tl.load(rates + at) * (x * tl.load(axis) + y * tl.load(axis + 1) + z * tl.load(axis + 2))
        # The two turns of a controlled rotation share a slot.
        tl.atomic_add(slopes + slot * samples + sample, slope, is_used & (slot >= 0), sem="relaxed")
        turn = _turn_at(at, values + sample, slots, rates, axes, samples, is_used)
        x, y, z = _torque_before((x, y, z), turn)


@triton.jit
def _indices(basis: tl.tensor, cell: tl.tensor, width: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """Return the (thread, amplitude) indices of each thread's cell."""
    first, bits = tl.zeros(cell.shape, tl.int32), cell.to(tl.int32)
    for bit in range(SIZE, width):
        first ^= tl.load(basis + bit) * (bits >> (bit - SIZE) & 1)
    within = tl.zeros([1 << SIZE], tl.int32)
    for gate in tl.static_range(SIZE):
        within ^= tl.load(basis + gate) * (tl.arange(0, 1 << SIZE) >> gate & 1)
    return first[:, None] ^ within[None, :]


@triton.jit
def _load(
    states: tl.tensor,
    indices: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    is_used: tl.tensor,
    REAL: tl.constexpr,
) -> tl.tuple:
    """Return the real and the imaginary parts. `states` points at each thread's sample."""
    places = states[:, None] + indices.to(tl.int64) * samples
    real = tl.load(places, is_used[:, None])
    return real, tl.zeros_like(real) if REAL else tl.load(
        places + (samples.to(tl.int64) << width), is_used[:, None]
    )


@triton.jit
def _store(
    states: tl.tensor,
    cell: tl.tuple,
    indices: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    is_used: tl.tensor,
    REAL: tl.constexpr,
) -> None:
    places = states[:, None] + indices.to(tl.int64) * samples
    tl.store(places, cell[0], is_used[:, None])
    if not REAL:
        tl.store(places + (samples.to(tl.int64) << width), cell[1], is_used[:, None])


@triton.jit
def _paired(cell: tl.tuple) -> tl.tuple:
    """Return the pairs of amplitudes that differ in the cell's lowest bit."""
    a, b = tl.split(cell[0].reshape(cell[0].shape[0], cell[0].shape[1] // 2, 2))
    ai, bi = tl.split(cell[1].reshape(cell[1].shape[0], cell[1].shape[1] // 2, 2))
    return a, ai, b, bi


@triton.jit
def _joined(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """Undo a split, but make its bit the highest. Each gate of a pass so finds its own bit the lowest."""
    return tl.join(low, high).permute(0, 2, 1).reshape(low.shape[0], 2 * low.shape[1])


@triton.jit
def _after(pair: tl.tuple, turn: tl.tuple, REAL: tl.constexpr) -> tl.tuple:
    """Return the cell that the pairs make after a turn."""
    if REAL:  # the matrix is real or imaginary, and no measurement sees which
        w, x, y, z = turn
        a, ai, b, bi = pair
        a, b = (w + z) * a + (x - y) * b, (x + y) * a + (w - z) * b
    else:
        a, ai, b, bi = _turned(pair, turn)
    return _joined(a, b), _joined(ai, bi)


@triton.jit
def _gate(fused: tl.tensor, gate: tl.tensor, samples: tl.tensor, sign: tl.constexpr) -> tl.tuple:
    """Return a gate's quaternion, or with a `sign` of -1 its inverse. `fused` points at each sample."""
    w = fused[:, None] + 4 * gate.to(tl.int64) * samples
    x, y, z = tl.load(w + samples), tl.load(w + 2 * samples), tl.load(w + 3 * samples)
    return tl.load(w), sign * x, sign * y, sign * z


@_kernel
def apply(
    states: tl.tensor,
    fused: tl.tensor,
    bases: tl.tensor,
    at: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    REAL: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Apply the gates of the pass `at` to the states, in place."""
    which, sample, is_used = _threads(1 << (width - SIZE), samples, BLOCK)
    indices = _indices(bases + at * width, which, width, SIZE)
    cell = _load(states + sample, indices, width, samples, is_used, REAL)
    for gate in tl.static_range(SIZE):
        cell = _after(_paired(cell), _gate(fused + sample, at * SIZE + gate, samples, 1), REAL)
    _store(states + sample, cell, indices, width, samples, is_used, REAL)


@_kernel
def undo(
    torques: tl.tensor,
    states: tl.tensor,
    backs: tl.tensor,
    fused: tl.tensor,
    bases: tl.tensor,
    at: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    REAL: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Undo a pass on the states and on their gradients. Fill `torques` (cell, gate, axis, sample).

    Those are the derivatives by further turns about X, Y and Z, or about Y alone if the states are real.
    """
    which, sample, is_used = _threads(1 << (width - SIZE), samples, BLOCK)
    indices = _indices(bases + at * width, which, width, SIZE)
    cell = _load(states + sample, indices, width, samples, is_used, REAL)
    back = _load(backs + sample, indices, width, samples, is_used, REAL)
    for gate in tl.static_range(SIZE):
        ours, theirs = _paired(cell), _paired(back)
        own = torques + (which * SIZE + gate) * (1 if REAL else 3) * samples + sample
        if REAL:
            tl.store(own, tl.sum(theirs[2] * ours[0] - theirs[0] * ours[2], 1), is_used)
        else:
            torque = _torque(ours, theirs)
            for axis in tl.static_range(3):
                tl.store(own + axis * samples, tl.sum(torque[axis], 1), is_used)
        turn = _gate(fused + sample, at * SIZE + gate, samples, -1)
        cell, back = _after(ours, turn, REAL), _after(theirs, turn, REAL)
    _store(states + sample, cell, indices, width, samples, is_used, REAL)
    _store(backs + sample, back, indices, width, samples, is_used, REAL)


@triton.jit
def _sign(bits: tl.tensor) -> tl.tensor:
    """Return 1 for an even number of set bits, and -1 for an odd one."""
    for step in tl.static_range(5):
        bits ^= bits >> (16 >> step)
    return 1 - 2 * (bits & 1)


@triton.jit
def _observed(
    pauli: tl.tensor,
    states: tl.tensor,
    cell: tl.tuple,
    first: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    is_used: tl.tensor,
    REAL: tl.constexpr,
) -> tl.tuple:
    """Return a Pauli product times the state, in a `cell` whose amplitudes follow on from the `first`."""
    flips, reads, ys = tl.load(pauli), tl.load(pauli + 1), tl.load(pauli + 2)
    within = tl.arange(0, cell[0].shape[1])[None, :]
    real, imaginary = cell
    if not REAL:  # noqa: SIM102  (Triton settles this test as it compiles, and the next as it runs)
        if flips != 0:
            real, imaginary = _load(states, (first[:, None] + within) ^ flips, width, samples, is_used, REAL)
            if ys & 1:  # each Y brings a factor of -i
                real, imaginary = imaginary, -real
    sign = (_sign(first & reads) * (1 - (ys & 2))).to(real.dtype)[:, None]
    is_even = _sign(within & reads) > 0
    return tl.where(is_even, sign, -sign) * real, tl.where(is_even, sign, -sign) * imaginary


@_kernel
def expect(
    shares: tl.tensor,
    states: tl.tensor,
    paulis: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    REAL: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `shares` (cell, observable, sample) with each cell's share of `count` expectations."""
    which, sample, is_used = _threads(1 << (width - SIZE), samples, BLOCK)
    first = which.to(tl.int32) << SIZE
    cell = _load(states + sample, first[:, None] + tl.arange(0, 1 << SIZE), width, samples, is_used, REAL)
    for at in range(count):
        real, imaginary = _observed(
            paulis + 3 * at, states + sample, cell, first, width, samples, is_used, REAL
        )
        share = real * cell[0] if REAL else real * cell[0] + imaginary * cell[1]
        tl.store(shares + (which * count + at) * samples + sample, tl.sum(share, 1), is_used)


@_kernel
def observe(
    backs: tl.tensor,
    grad: tl.tensor,
    states: tl.tensor,
    paulis: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    samples: tl.tensor,
    REAL: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Fill `backs` with the states' gradients, given the `grad` (observable, sample) of the expectations."""
    which, sample, is_used = _threads(1 << (width - SIZE), samples, BLOCK)
    first = which.to(tl.int32) << SIZE
    indices = first[:, None] + tl.arange(0, 1 << SIZE)
    cell = _load(states + sample, indices, width, samples, is_used, REAL)
    back = tl.zeros_like(cell[0]), tl.zeros_like(cell[0])
    for at in range(count):
        real, imaginary = _observed(
            paulis + 3 * at, states + sample, cell, first, width, samples, is_used, REAL
        )
        weight = tl.load(grad + at * samples.to(tl.int64) + sample)[:, None]
        back = back[0] + weight * real, back[1] + weight * imaginary
    _store(backs + sample, back, indices, width, samples, is_used, REAL)
