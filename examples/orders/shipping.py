"""Ships an item. It is an ordinary function, which the order workflow calls as one of its steps."""

from flask import request

IN_STOCK = {"tea", "teapot"}


def main() -> tuple[dict[str, str], int]:
    item = request.get_json()["item"]
    if item not in IN_STOCK:
        # A status of 4xx is not retried, and errorType becomes the type of the step's error.
        return {"errorType": "OutOfStock", "cause": item}, 409
    # The key is the same if the step is attempted again, so the order gets only one parcel.
    return {"tracking": request.headers["X-Stoke-Step-Key"][:8]}, 200
