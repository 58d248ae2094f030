"""Opens a `.kpmodel` as whichever kind of model it holds."""

from __future__ import annotations

import os
from typing import BinaryIO

from kpcore.linear import estimator
from kpcore.modelfile import name_of, read_model_file
from kpcore.nn import storage
from kpcore.nn.model import Model, model_in
from kpcore.rl.policy import Policy, policy_in
from kpcore.rl.storage import KIND as POLICY
from kpcore.unloaded import loading


def load(
    source: str | os.PathLike[str] | BinaryIO, device: str = "auto"
) -> estimator.LogisticRegression | Model | Policy:
    """Open a `.kpmodel` from a path or a binary file. The file does not choose the device."""
    with loading(source):
        file, name = read_model_file(source), name_of(source)
        if isinstance(file.model, dict) and file.model.get("kind") == storage.KIND:
            return model_in(file, name, device)
        if isinstance(file.model, dict) and file.model.get("kind") == POLICY:
            return policy_in(file, name, device)
        return estimator.from_file(file, name, device)
