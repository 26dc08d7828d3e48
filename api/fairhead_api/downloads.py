"""Sending a blob without holding it in memory."""

from typing import Any

from fastapi.responses import StreamingResponse

from fairhead_store.blobs import Download


def download_openapi(*media_types: str) -> dict[int | str, dict[str, Any]]:
    file = {"schema": {"type": "string", "format": "binary"}}
    return {200: {"description": "The file", "content": dict.fromkeys(media_types, file)}}


def attachment(download: Download, filename: str, media_type: str) -> StreamingResponse:
    """`filename` is made of an id, so it needs no escaping."""
    headers = {
        "Content-Length": str(download.size),
        "Content-Disposition": f'attachment; filename="{filename}"',
    }
    return StreamingResponse(download.chunks, headers=headers, media_type=media_type)
