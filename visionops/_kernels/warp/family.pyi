"""The interface of this family's module for every instruction set."""

from ..._core.jobs import Job
from ..._core.views import View
from ..._warps.requests import Request

class Warp(Job):
    def __init__(
        self, source: View, target: View, channels_last: bool, request: Request, fills: bytes, permutes: object
    ) -> None: ...
