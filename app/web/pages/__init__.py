"""Everything that a browser is served: pages, their forms, and static files."""

from fastapi import APIRouter

from app.web.pages import assets, compare, diagnosis, history, home, ownership, reference, sign_in, viewer
from app.web.pages.responses import error_page

__all__ = ["error_page", "router"]

router = APIRouter()
for module in (assets, compare, diagnosis, history, home, ownership, reference, sign_in, viewer):
    router.include_router(module.router)
