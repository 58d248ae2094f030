"""What a plan may assume of the device that will run it."""

from __future__ import annotations

from dataclasses import dataclass

# Mesa's software driver silently ends an invocation's loops after 65,535 turns in all. Short loops
# also bound the rounding error of a running sum, so the limit applies on every device.
MOST_LOOP_TURNS = 50_000
MOST_GROUPS = 65_535
GROUP_SIZES = (128, 256, 512)
GROUPS_A_UNIT = 4
"""About how many workgroups one compute unit runs at once."""


@dataclass(frozen=True)
class Target:
    """The defaults are what every Vulkan 1.1 device offers, at the pace of a modest one."""

    buffer_bytes: int = 128 << 20
    subgroup_size: int = 0
    """Zero rules out subgroup kernels."""
    most_invocations: int = 128
    """In a workgroup. It is one of GROUP_SIZES."""
    busy_groups: int = 128
    """About how many workgroups keep the whole device busy."""
    products_per_second: float = 4e9
    """A low guess at the multiply-adds it sustains. It only sizes the pieces of paced work."""
    longest_dispatch: float = 0.1
    """In seconds. Operating systems reset a GPU that is busy with one job for about two."""
    fused_bytes: int = 0
    """The shared memory that rows.comp may use. Zero rules it out."""
    matrix_side: int = 0
    """If it is not zero, products may take float16 operands, in cooperative matrices this wide."""
    spares_memory: bool = False
    """Rules out the copies that make convolutions faster."""
    trains: bool = False
    """Whether the plan is a training step. One NaN anywhere undoes such a step, so it does not
    matter how far a kernel carries one."""
    runs_shaders: bool = True
    """False for numpy, which has none of the limits of a workgroup."""

    @property
    def group_sizes(self) -> tuple[int, ...]:
        return tuple(size for size in GROUP_SIZES if size <= self.most_invocations)

    @property
    def shared_bytes(self) -> int:
        """The shared memory that a workgroup may use."""
        return max(self.fused_bytes, (32 if self.matrix_side else 16) << 10)

    @property
    def compute_units(self) -> int:
        return max(1, self.busy_groups // GROUPS_A_UNIT)
