"""U4: opens the model that is named, runs 30 lengths, and prints this process's peak memory."""

import re
import sys
from pathlib import Path

import kpcore
from benchmarks.downloads import sentences

LENGTHS = range(12, 129, 4)


def main(path: str) -> None:
    model = kpcore.onnx.load(path, "cpu") if path.endswith(".onnx") else kpcore.load(path, "cpu")
    assert isinstance(model, kpcore.nn.Model)
    for length in LENGTHS:
        model.run(sentences(1, length))
    # getrusage would also count the process that started this one.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(1024 * int(kibibytes))


if __name__ == "__main__":
    main(sys.argv[1])
