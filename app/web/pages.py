"""Renders the console's pages, in English or Chinese."""

from functools import partial

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from askloop.bots.views import describe_fix
from askloop.config.language import packaged, say
from askloop.kb.text import shorten
from askloop.web.guard import COOKIE, csrf_token

templates = Environment(
    loader=PackageLoader("askloop.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "shorten": shorten,
    "fix": describe_fix,
    "percent": lambda rate: "–" if rate is None else f"{rate:.0%}",
    "score": "{:z.2f}".format,
    "time": "{:%Y-%m-%d %H:%M} UTC".format,
}


def language_of(request: Request) -> str:
    wanted = (
        request.query_params.get("lang")
        or request.cookies.get("lang")
        or request.headers.get("accept-language", "")
    )
    return "zh" if wanted.lower().startswith("zh") else "en"


def translate(language: str, english: str) -> str:
    return str(packaged("messages/console-zh").get(english, english)) if language == "zh" else english


def page(request: Request, name: str, status: int = 200, /, **values: object) -> Response:
    language = language_of(request)
    html = templates.get_template(f"{name}.html").render(
        request=request,
        user=getattr(request.state, "user", None),
        csrf=csrf_token(request.cookies.get(COOKIE, "")),
        language=language,
        say=partial(say, language),
        _=partial(translate, language),
        **values,
    )
    response = HTMLResponse(html, status)
    if "lang" in request.query_params:
        response.set_cookie("lang", language, max_age=365 * 86400)
    return response
