"""The sample function that the runtime loads and calls during its warm-up."""


def main() -> str:
    return "ready"
