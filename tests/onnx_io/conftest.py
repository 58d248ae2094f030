import pytest

from kpcore.runtime import passes


@pytest.fixture
def compilations(monkeypatch):
    """The outputs of each graph that is compiled for inference."""
    seen, real = [], passes.Inference

    def noting(outputs, *rest):
        seen.append(outputs)
        return real(outputs, *rest)

    monkeypatch.setattr(passes, "Inference", noting)
    return seen
