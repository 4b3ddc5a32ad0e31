"""The function that a warm runtime rehearses with."""


def main() -> str:
    return "ready"
