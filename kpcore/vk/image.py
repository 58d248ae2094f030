"""Two-dimensional storage images."""

from __future__ import annotations

from typing import NamedTuple

from kpcore.errors import DeviceError
from kpcore.vk.allocator import Memory
from kpcore.vk.api import Handle, struct, vk
from kpcore.vk.buffer import Allocated
from kpcore.vk.device import Device, Resource

_COLOUR = 1  # VK_IMAGE_ASPECT_COLOR_BIT
_ONLY_LAYER = (_COLOUR, 0, 0, 1)
_SUFFIXES = {"SFLOAT": "f", "SINT": "i", "UINT": "ui", "UNORM": "", "SNORM": "_snorm"}


class Format(NamedTuple):
    channels: int
    bits: int
    number: str
    """As Vulkan spells it: SFLOAT, SINT, UINT, UNORM or SNORM."""

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.bits // 8

    @property
    def glsl(self) -> str:
        return f"{'rgba'[: self.channels]}{self.bits}{_SUFFIXES[self.number]}"

    @property
    def code(self) -> int:
        channels = "".join(f"{channel}{self.bits}" for channel in "RGBA"[: self.channels])
        return int(getattr(vk, f"VK_FORMAT_{channels}_{self.number}"))


class Image(Allocated):
    def __init__(self, device: Device, width: int, height: int, texel: Format) -> None:
        super().__init__(device)
        _require_storage(device, texel)
        self.format = texel
        self.size = width * height * texel.texel_bytes
        self._extent = (width, height, 1)
        self.handle = self._create(
            "Image",
            # So that a shader can see the same bytes in another format, as it can a buffer's.
            flags=vk.VK_IMAGE_CREATE_MUTABLE_FORMAT_BIT,
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=texel.code,
            extent=vk.ffi.new("VkExtent3D*", self._extent),
            mipLevels=1,
            arrayLayers=1,
            samples=1,
            usage=vk.VK_IMAGE_USAGE_STORAGE_BIT
            | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT
            | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
            **self._sharing(),
        )
        needs = struct("VkMemoryRequirements")
        vk.vkGetImageMemoryRequirements(device.handle, self.handle, needs)
        # An image may not share a page with a buffer, so it takes whole pages.
        needs.alignment = max(needs.alignment, device.adapter.limits.image_granularity)
        vk.vkBindImageMemory(device.handle, self.handle, *self._allocate(needs, Memory.DEVICE))

    def buffer_region(self) -> Handle:
        fields = {"imageSubresource": _ONLY_LAYER, "imageExtent": self._extent}
        return vk.ffi.new("VkBufferImageCopy*", fields)

    def image_region(self) -> Handle:
        corner = (0, 0, 0)
        return vk.ffi.new("VkImageCopy*", (_ONLY_LAYER, corner, _ONLY_LAYER, corner, self._extent))

    def layout_barrier(self, old: int, new: int) -> Handle:
        """A change of layout between transfers."""
        return struct(
            "VkImageMemoryBarrier",
            srcAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT,
            oldLayout=old,
            newLayout=new,
            srcQueueFamilyIndex=0xFFFFFFFF,
            dstQueueFamilyIndex=0xFFFFFFFF,
            image=self.handle,
            subresourceRange=whole_image(),
        )


class ImageView(Resource):
    """An image as a kernel sees it, in any format with the same size of texel."""

    def __init__(self, image: Image, texel: Format) -> None:
        super().__init__(image.device)
        _require_storage(image.device, texel)
        self.image = image
        self.handle = self._create(
            "ImageView",
            image=image.handle,
            viewType=vk.VK_IMAGE_VIEW_TYPE_2D,
            format=texel.code,
            subresourceRange=whole_image(),
        )

    def descriptor(self) -> dict[str, Handle]:
        layout = vk.VK_IMAGE_LAYOUT_GENERAL
        info = struct("VkDescriptorImageInfo", imageView=self.handle, imageLayout=layout)
        return {"pImageInfo": info}


def whole_image() -> Handle:
    return vk.ffi.new("VkImageSubresourceRange*", (_COLOUR, 0, 1, 0, 1))


def _require_storage(device: Device, texel: Format) -> None:
    properties = struct("VkFormatProperties")
    vk.vkGetPhysicalDeviceFormatProperties(device.adapter.handle, texel.code, properties)
    if not properties.optimalTilingFeatures & vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT:
        raise DeviceError(
            f"{device.adapter.name} has no {texel.glsl} storage images. "
            "Use 4 channels, 1 channel of 32 bits, or a tensor."
        )
