"""What a worker trains on. Finding out starts CUDA, so it happens in a process of its own."""

import os

import torch

from fairhead.runtime import pick_device
from fairhead_store.workers import Device


def describe_device(name: str) -> Device:
    device = pick_device(name)
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        return Device(type="cuda", name=card.name, memory_bytes=card.total_memory)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return Device(type="cpu", name=f"{os.cpu_count()} cores", memory_bytes=memory)
