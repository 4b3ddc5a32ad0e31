"""A minimal FastAPI app."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/")
def greet() -> dict[str, str]:
    return {"greeting": "hello"}
