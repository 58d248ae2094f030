"""The device's own clock."""

from __future__ import annotations

from kpcore.errors import DeviceLostError
from kpcore.vk.api import vk
from kpcore.vk.device import Device, Resource


class Timestamps(Resource):
    def __init__(self, device: Device, count: int) -> None:
        super().__init__(device)
        self.count = count
        self.handle = self._create(
            "QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count
        )

    def read(self, count: int) -> list[int]:
        """The first `count` values, in ticks. The batch that wrote them must have finished."""
        ticks = vk.ffi.new("uint64_t[]", count)
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        try:
            vk.vkGetQueryPoolResults(
                self.device.handle, self.handle, 0, count, 8 * count, ticks, 8, flags
            )
        except DeviceLostError:
            self.device.lost = True
            raise
        return list(ticks)
