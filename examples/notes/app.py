"""An ordinary Flask app. It keeps notes in memory, so they are lost when the instance stops."""

import uuid

from flask import Flask, abort, request, url_for
from flask.typing import ResponseReturnValue

app = Flask(__name__)
notes: dict[str, str] = {}


def describe(key: str) -> dict[str, str]:
    return {"text": notes[key], "url": url_for("show", key=key)}


@app.get("/")
@app.get("/notes")
def index() -> ResponseReturnValue:
    return [describe(key) for key in list(notes)]


@app.post("/notes")
def add() -> ResponseReturnValue:
    key = uuid.uuid4().hex[:8]
    notes[key] = request.form["text"]
    return describe(key), 201, {"Location": url_for("show", key=key)}


@app.get("/notes/<key>")
def show(key: str) -> ResponseReturnValue:
    if key not in notes:
        abort(404)
    return describe(key)
