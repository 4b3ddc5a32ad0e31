"""Ships each order on the topic. A message is the result of one call of the function api."""

import base64
import json
from typing import Any, Callable


def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    result = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    order = json.loads(base64.b64decode(result["responsePayload"]))
    print(f"shipping {order['quantity']} {order['item']} ({order['mode']})")
    start_response("204 No Content", [])
    return []
