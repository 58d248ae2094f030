"""Run as a program with KIND and ROUNDS: makes and drops objects, and prints what grew."""

import gc
import json
import sys
from pathlib import Path

import numpy as np
from kompute.kit import INCREMENT, run

import kpcore as kp

MAKERS = {
    "tensor": lambda m, t, spirv: m.tensor(np.zeros(1000)),
    "view": lambda m, t, spirv: m.tensor([1], kp.host).data(),
    "image": lambda m, t, spirv: m.image(np.zeros(64), 8, 8, 1),
    "algorithm": lambda m, t, spirv: m.algorithm([t], spirv),
    "sequence": lambda m, t, spirv: m.sequence().eval_async(kp.OpSyncDevice([t])),
    "whole run": lambda m, t, spirv: run(m, [m.tensor([1])], spirv),
    "manager": lambda m, t, spirv: kp.Manager().tensor([1]).data(),
}


def resident_bytes():
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * 4096 if statm.exists() else 0


def growth(kind, rounds):
    manager = kp.Manager()
    device, tensor = manager._context.device, manager.tensor([0])
    spirv = kp.compile_source(INCREMENT)

    def churn(count):
        for _ in range(count):
            MAKERS[kind](manager, tensor, spirv)
        device.wait_idle()
        gc.collect()
        device.collect()
        return {
            "vulkan objects": device.object_count,
            "device bytes": device.allocator.used_bytes,
            "python objects": len(gc.get_objects()),
            "resident bytes": resident_bytes(),
        }

    before, after = churn(rounds // 10), churn(rounds)
    return {name: after[name] - before[name] for name in after}


if __name__ == "__main__":
    print(json.dumps(growth(sys.argv[1], int(sys.argv[2]))))
