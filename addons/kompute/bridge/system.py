"""Operations that belong to no model."""

from __future__ import annotations

import kpcore


def devices(_handle: int) -> list[dict[str, str]]:
    return [{"id": item.id, "name": item.name, "kind": item.kind} for item in kpcore.devices()]


OPERATIONS = {"devices": devices}
