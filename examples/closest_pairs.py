"""For each point of one 3D set, find the closest point of another.

Shows struct buffers: one list of fields gives both the numpy dtype and the GLSL struct.
Run it with `python examples/closest_pairs.py`. It needs glslang.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kpcore as kp

POINT = kp.std430_dtype([("position", "vec3")])
PAIR = kp.std430_dtype([("closest", "vec4"), ("index", "int")])
"""`closest` holds the other point in xyz and the distance to it in w."""

SHADER = f"""#version 450
layout(local_size_x = 64) in;
{kp.glsl_struct("Point", POINT)}
{kp.glsl_struct("Pair", PAIR)}
layout(std430, binding = 0) readonly buffer Queries {{ Point queries[]; }};
layout(std430, binding = 1) readonly buffer Targets {{ Point targets[]; }};
layout(std430, binding = 2) writeonly buffer Pairs {{ Pair pairs[]; }};

void main() {{
    uint query = gl_GlobalInvocationID.x;
    if (query >= queries.length()) return;
    vec3 here = queries[query].position;
    int best = 0;
    float least = distance(here, targets[0].position);
    for (int i = 1; i < targets.length(); i++) {{
        float gap = distance(here, targets[i].position);
        if (gap < least) {{
            least = gap;
            best = i;
        }}
    }}
    pairs[query] = Pair(vec4(targets[best].position, least), best);
}}
"""


def closest_pairs(queries: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """Take two arrays of shape (n, 3), and return one PAIR for each query."""
    with kp.Manager() as manager:
        inputs = [manager.tensor_t(as_points(points)) for points in (queries, targets)]
        pairs = manager.tensor_t(np.zeros(len(queries), PAIR))
        search = manager.algorithm([*inputs, pairs], SHADER, [math.ceil(len(queries) / 64)])
        (
            manager.sequence()
            .record(kp.OpSyncDevice(inputs))
            .record(kp.OpAlgoDispatch(search))
            .record(kp.OpSyncLocal([pairs]))
            .eval()
        )
        return pairs.data().copy()


def as_points(positions: NDArray[Any]) -> NDArray[Any]:
    points = np.zeros(len(positions), POINT)
    points["position"] = positions
    return points


if __name__ == "__main__":
    random = np.random.default_rng(0)
    found = closest_pairs(random.random((1000, 3)), random.random((5000, 3)))
    for number, (closest, index) in enumerate(found[:5]):
        print(f"Query {number} is {closest[3]:.4f} from target {index} at {closest[:3]}")
