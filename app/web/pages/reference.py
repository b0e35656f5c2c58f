"""Pages generated from the code: the catalogue from its entries, and the API's from its OpenAPI description."""

from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from app.catalogue import ENTRIES, catalogue_version
from app.catalogue.manual import signs_of
from app.catalogue.messages import Messages
from app.web.pages.responses import page
from parsers.producers import all_patterns

router = APIRouter()


@cache
def _messages() -> Messages:
    return Messages(all_patterns())


@router.get("/catalogue")
def catalogue(request: Request, q: Annotated[str, Query(max_length=4000)] = "") -> Response:
    families: dict[str, list[Any]] = {}
    for entry in _messages().search(q) if q.strip() else ENTRIES:
        families.setdefault("best match first" if q.strip() else entry.family, []).append(entry)
    return page(
        request,
        "catalogue.html",
        families=families,
        signs_of=signs_of,
        quoted=_messages().quoted,
        q=q,
        count=len(ENTRIES),
        version=catalogue_version(),
    )


@router.get("/docs")
def api_docs(request: Request) -> Response:
    return page(request, "api.html", api=request.app.openapi())
