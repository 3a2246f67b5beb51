"""Logging in and out, and the one-time link that creates the first admin."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from askloop.accounts import LIFETIMES
from askloop.config.errors import AskloopError, NotFound
from askloop.web.guard import COOKIE, App
from askloop.web.pages import language_of, page
from askloop.web.replies import Text, ok, status_of

OPEN = {"/login", "/setup"}

Typed = Annotated[Text, Form()]


async def _from_this_site(request: Request) -> None:
    """Or another site could log a visitor in under its own account."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    foreign = (
        site not in ("same-origin", "none")
        if site
        else origin and origin.partition("://")[2] != request.headers.get("host")
    )
    if request.method == "POST" and foreign:
        raise HTTPException(403, "That form belongs to another site.")


router = APIRouter(include_in_schema=False, dependencies=[Depends(_from_this_site)])


@router.get("/login")
async def login_page(request: Request) -> Response:
    return page(request, "login", token=None, error=None)


@router.post("/login")
async def log_in(request: Request, app: App, name: Typed = "", password: Typed = "") -> Response:
    try:
        token = await app.accounts.log_in(
            name.strip(), password, request.client.host if request.client else ""
        )
    except AskloopError as error:
        return page(
            request, "login", max(status_of(error), 401), token=None, error=error.say(language_of(request))
        )
    response = RedirectResponse("/", 303)
    lifetime = int(LIFETIMES["login"].total_seconds())
    response.set_cookie(
        COOKIE, token, lifetime, httponly=True, samesite="lax", secure=request.url.scheme == "https"
    )
    return response


@router.post("/api/logout")
async def log_out(request: Request, app: App) -> Response:
    await app.accounts.log_out(request.cookies.get(COOKIE, ""))
    response = ok()
    response.delete_cookie(COOKIE)
    return response


@router.get("/setup")
async def setup_page(request: Request, app: App, token: str = "") -> Response:
    if not await app.accounts.is_setup_token(token):
        raise NotFound("bad_setup_link")
    return page(request, "login", token=token, error=None)


@router.post("/setup")
async def set_up(
    request: Request, app: App, token: Typed = "", name: Typed = "", password: Typed = ""
) -> Response:
    await setup_page(request, app, token)
    try:
        await app.accounts.add(name.strip(), "admin", password, setup_token=token)
    except AskloopError as error:
        return page(request, "login", status_of(error), token=token, error=error.say(language_of(request)))
    return await log_in(request, app, name, password)
