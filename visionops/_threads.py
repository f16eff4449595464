"""Pickles from format 1 name this module."""

from ._core.threads import get_num_threads, set_num_threads

__all__ = ["get_num_threads", "set_num_threads"]
