"""The API that Stoke's Python runtime gives to the code that it runs."""

from stoke_runtime.background import wait_until

__all__ = ["wait_until"]
