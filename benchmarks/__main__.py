"""`python -m benchmarks [SUITE [OPTIONS]]` runs one suite, or all of them."""

import importlib
import sys

SUITES = (
    *("logistic", "networks", "inference", "onnx_models", "pretrained", "shapes", "auto"),
    *("cpu", "rl", "game", "renderer", "window", "pixels", "sequences"),
)


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] not in SUITES:
        sys.exit(f"There is no suite {arguments[0]!r}; choose from {', '.join(SUITES)}.")
    for suite in arguments[:1] or SUITES:
        importlib.import_module(f"benchmarks.{suite}").main(arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
