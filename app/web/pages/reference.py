"""Pages generated from the code: the catalogue from its entries, and the API's from its OpenAPI description."""

from typing import Any

from fastapi import APIRouter, Request, Response

from app.catalogue import ENTRIES, catalogue_version
from app.catalogue.manual import signs_of
from app.web.pages.responses import page

router = APIRouter()


@router.get("/catalogue")
def catalogue(request: Request) -> Response:
    families: dict[str, list[Any]] = {}
    for entry in ENTRIES:
        families.setdefault(entry.family, []).append(entry)
    return page(
        request, "catalogue.html", families=families, signs_of=signs_of, count=len(ENTRIES), version=catalogue_version()
    )


@router.get("/docs")
def api_docs(request: Request) -> Response:
    return page(request, "api.html", api=request.app.openapi())
