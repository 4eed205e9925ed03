"""A FastAPI application with each kind of parameter, body and reply.

Usage: rest_api.py PORT
"""

from __future__ import annotations

import base64
import sys
from decimal import Decimal
from typing import Annotated

import uvicorn
from fastapi import Body, Cookie, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

app = FastAPI(title="Billing", generate_unique_id_function=lambda route: route.name)


class Line(BaseModel):
    """Refers to itself, so its schema is circular."""

    text: str
    amount: Decimal | None = None
    parts: list[Line] = []


@app.get("/invoices/secret", tags=["admin"])
def get_secret():
    return {"secret": True}


@app.get("/invoices/{number}/audit", tags=["admin"])
def get_audit(number: str):
    return {"audit": number}


@app.get("/invoices/{number}/internal", include_in_schema=False)
def get_internal(number: str):
    return {"internal": number}


@app.get("/invoices/{number}", tags=["invoices"])
def get_invoice(
    number: str,
    response: Response,
    tag: Annotated[list[str] | None, Query()] = None,
    paid: bool | None = None,
    x_tenant: Annotated[str | None, Header()] = None,
    theme: Annotated[str | None, Cookie()] = None,
):
    if number == "missing":
        raise HTTPException(404, "There is no such invoice")
    response.headers["Link"] = '</invoices/2>; rel="next"'
    return {"number": number, "tag": tag, "paid": paid, "tenant": x_tenant, "theme": theme}


@app.post("/invoices", status_code=201, tags=["invoices"])
def create_invoice(line: Line):
    return line


@app.delete("/invoices/{number}", status_code=204, tags=["invoices"])
def delete_invoice(number: int):
    pass


@app.post("/forms")
def send_form(name: Annotated[str, Form()], size: Annotated[list[int], Form()]):
    return {"name": name, "size": size}


@app.post("/files")
async def upload(note: Annotated[str, Form()], files: list[UploadFile]):
    described = [[file.filename, file.content_type, (await file.read()).hex()] for file in files]
    return {"note": note, "files": described}


@app.put("/notes")
def put_note(text: Annotated[str, Body(media_type="text/plain")]):
    return Response(text.upper().encode("latin-1"), media_type="text/plain; charset=latin1")


@app.put("/blobs")
def put_blob(blob: Annotated[bytes, Body(media_type="application/octet-stream")]):
    return Response(blob[::-1], media_type="application/octet-stream")


@app.get("/logo")
def get_logo():
    return Response(base64.b64decode(PIXEL), media_type="image/png")


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
