"""Starts the Python runtime: `python3 THIS_DIRECTORY`."""

from stoke_runtime.runtime import main

main()
