import asyncio
import json
import re
import sys
from pathlib import Path

import aiohttp
import pytest

from askloop.config.language import packaged
from askloop.kb.assistants import Options
from askloop.store.tables import Account, Exchange, Token
from askloop.web import chat_api, console, metrics, rest
from tests.app.conftest import PASSWORD
from tests.fakes.models import Script
from tests.helpers import ENCODER, OFF_TOPIC, WARRANTY, rows, until

CHATS = "/api/application"
# Every route, under the least role that may use it.
ROUTES = {
    "asker": f"""
        POST {CHATS}/chat/open, POST {CHATS}/chat_message/{{chat_id}}, GET /api/search, GET /, GET /chat,
        GET {CHATS}/chat/{{chat_id}}/chat_record/{{record_id}}, GET /console.js,
        PUT {CHATS}/chat/{{chat_id}}/chat_record/{{record_id}}/vote""",
    "moderator": """
        GET /api/kbs, POST /api/kbs/{kb}/documents, GET /api/documents, PATCH /api/documents/{id},
        DELETE /api/documents/{id}, GET /api/documents/{id}/passages, PATCH /api/passages/{id},
        DELETE /api/passages/{id}, POST /api/passages/{id}/links, DELETE /api/links/{id}, PUT /api/synonyms,
        GET /api/cases, POST /api/cases/auto, GET /api/cases/{id}, POST /api/cases/{id}/approve,
        POST /api/cases/{id}/reject, POST /api/cases/{id}/undo, GET /api/audits, POST /api/audits,
        GET /api/audits/{id}, GET /api/stats, GET /metrics, GET /review, GET /knowledge, GET /knowledge/{id},
        GET /hits, GET /history, GET /history/{id}, GET /audits""",
    "admin": """
        POST /api/kbs, PATCH /api/kbs/{kb}, DELETE /api/kbs/{kb}, GET /api/assistants, POST /api/assistants,
        PATCH /api/assistants/{name}, DELETE /api/assistants/{name}, GET /assistants""",
}


async def converse(site, role, chat, message, **more):
    async with site.request(
        role, f"POST {CHATS}/chat_message/{chat}", json={"message": message, **more}
    ) as response:
        assert response.content_type == "text/event-stream"
        return [
            json.loads(frame.removeprefix("data: "))
            for frame in (await response.text()).split("\n\n")
            if frame
        ]


async def test_every_route_against_every_role(site):
    least = {route.strip(): role for role, routes in ROUTES.items() for route in routes.split(",")}
    routers = (chat_api.router, metrics.router, *rest.ROUTERS, *console.ROUTERS)
    assert least.keys() == {
        f"{method} {r.path}" for router in routers for r in router.routes for method in r.methods
    }
    roles = [None, *ROUTES]
    for route, needed in {**least, "GET /openapi.json": "asker", "POST /api/logout": "asker"}.items():
        for role in roles:
            async with site.request(role, re.sub(r"\{\w+\}", "999", route)) as response:
                turned_away = response.status in (401, 403) or response.headers.get("Location") == "/login"
                assert turned_away == (roles.index(role) < roles.index(needed)), (route, role)
                assert response.status < 500


async def test_a_chat_from_opening_to_voting(site):
    chat = await site.call("asker", f"POST {CHATS}/chat/open", id="default")
    events = await converse(site, "asker", chat, ENCODER)
    assert [event["is_end"] for event in events] == [False, True] and "P-31" in events[0]["content"]
    assert events[0].keys() == {"id", "chat_id", "content", "is_end", "operate"}

    record = f"{CHATS}/chat/{chat}/chat_record/{events[0]['id']}"
    await site.call("asker", f"PUT {record}/vote", vote_status="1")
    stored = await site.call("asker", f"GET {record}")
    assert (stored["problem_text"], stored["answer_text"], stored["vote_status"]) == (
        ENCODER,
        events[0]["content"],
        "1",
    )
    assert stored["dataset_list"] == [{"id": "1", "name": "default"}] and len(stored["paragraph_list"]) == 6
    assert [case["id"] for case in await site.call("moderator", "GET /api/cases")] == ["1"]

    await site.call("admin", f"GET {record}", 404)
    await site.call("moderator", f"POST {CHATS}/chat_message/{chat}", 404, message="hello")
    assert "empty" in await site.call("asker", f"POST {CHATS}/chat_message/{chat}", 400, message=" ")


async def test_settings_apply_to_one_chat_and_only_for_an_admin(site):
    settings = {
        "dataset_id_list": [],
        "dataset_setting": {"no_references_setting": {"status": "designated_answer", "value": "Ask Bo."}},
    }
    await site.call("moderator", f"POST {CHATS}/chat/open", 403, **settings)
    special, usual = [
        await site.call("admin", f"POST {CHATS}/chat/open", id="1", **given) for given in (settings, {})
    ]
    assert (await converse(site, "admin", special, ENCODER))[0]["content"] == "Ask Bo."
    assert "P-31" in (await converse(site, "admin", usual, ENCODER))[0]["content"]


async def test_streaming_asking_again_and_hanging_up(claude, site):
    claude.will(
        Script("Hold SET for a while [1].", pause=0.02),
        Script("Half", then="cut", pause=0.02),
        Script("Wait", then="hang"),
    )
    chat = await site.call("asker", f"POST {CHATS}/chat/open", id="default")
    events = await converse(site, "asker", chat, ENCODER)
    assert len(events) > 4 and "".join(event["content"] for event in events) == events[-1]["text"]
    events = await converse(site, "asker", chat, ENCODER, re_chat=True)
    assert "disregard" in events[-2]["content"] and events[-1]["text"].startswith("Reset the encoder")

    async with site.request(
        "asker", f"POST {CHATS}/chat_message/{chat}", json={"message": WARRANTY}
    ) as response:
        await response.content.readline()
        response.close()
    await until(lambda: claude.cancelled)
    assert len(rows(site.app, Exchange)) == 2


async def test_an_upload_cannot_choose_its_path_and_no_request_reads_the_servers_files(site, tmp_path):
    async def upload(name, content):
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("file", content, filename=name)
        async with site.request("admin", "POST /api/kbs/default/documents", data=form) as response:
            return response.status, (await response.json())["message"]

    for name in (f"../../..{tmp_path}/escape.md", "..\\escape.md"):
        assert await upload(name, f"Canteen {name}".encode()) == (200, "ok")
    assert [d["name"] for d in await site.call("admin", "GET /api/documents?q=escape")] == ["escape.md"]
    assert not list(tmp_path.rglob("escape.md"))
    assert await upload("a.pdf", b"junk") == (400, "a.pdf: corrupt, or not a PDF")
    await site.call("admin", "PATCH /api/assistants/default", 400, options={"reranker": str(tmp_path)})
    await site.call("admin", "PUT /api/synonyms", 413, text=" " * 2**20)


async def test_headers_without_end_are_cut_off(bare_site):
    reader, writer = await asyncio.open_connection("127.0.0.1", bare_site.app.settings.http.port)
    writer.write(b"GET /healthz HTTP/1.1\r\nHost: a\r\nX-Long: " + b"a" * 2**16)
    assert b" 400 " in await asyncio.wait_for(reader.readline(), 15)
    writer.close()


async def test_the_first_admin_comes_from_a_one_time_link(capsys, bare_site):
    site, token = bare_site, re.search(r"token=(\S+)", capsys.readouterr().out)[1]
    form = {"name": "ann", "password": PASSWORD}
    for given, status in (("", 404), ("guess", 404), (token, 303), (token, 404)):
        async with site.request(None, "POST /setup", data=form | {"token": given}) as response:
            assert response.status == status
    [account] = rows(site.app, Account)
    assert account.role == "admin" and account.password.startswith("$argon2")
    assert await site.app.accounts.setup_token() is None


async def test_a_login_needs_its_csrf_token_and_attempts_are_throttled(site):
    async def log_in(password, **options):
        async with site.request(
            None, "POST /login", data={"name": "admin", "password": password}, **options
        ) as response:
            return response.status

    assert await log_in(PASSWORD, headers={"Origin": "https://elsewhere.example"}) == 403
    assert await log_in(PASSWORD) == 303
    async with site.request(None, "GET /review") as response:
        csrf = re.search(r'name="csrf" content="(\w+)"', await response.text())[1]
    for route, token, status in (
        ("cases/auto", "", 403),
        ("cases/auto", csrf, 200),
        ("logout", csrf, 200),
        ("cases/auto", csrf, 401),
    ):
        async with site.request(None, f"POST /api/{route}", headers={"X-CSRF-Token": token}) as response:
            assert response.status == status
    assert [await log_in(password) for password in [*["wrong"] * 5, PASSWORD]] == [*[401] * 5, 429]


async def test_keys_are_stored_hashed_and_can_be_revoked(site):
    assert site.keys["asker"] not in repr(rows(site.app, Token))
    await site.call("asker", "GET /api/search?q=fuse")
    await site.app.accounts.revoke("asker")
    await site.call("asker", "GET /api/search?q=fuse", 401)


async def test_metrics(site):
    await site.app.vote((await site.app.ask(OFF_TOPIC)).id, "ann", False)
    async with site.request("moderator", "GET /metrics") as response:
        lines = (await response.text()).splitlines()
    assert {'askloop_exchanges{outcome="failure"} 1.0', 'askloop_votes{verdict="bad"} 1.0'} <= set(lines)


def test_every_word_of_the_console_is_translated():
    templates = "".join(path.read_text() for path in (Path(console.__file__).parent / "templates").iterdir())
    used = {match[1] for match in re.findall(r"""\b_\((["'])(.+?)\1\)""", templates)}
    used |= {field["title"] for field in Options.model_json_schema()["properties"].values()}
    assert used - packaged("messages/console-zh").keys() == set()


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(site, tmp_path):
    await site.app.ask(OFF_TOPIC)
    fuzzer = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {site.keys['admin']}", "--checks", "not_a_server_error"),
        *("--max-examples", "25", "--seed", "1", "--phases", "examples,coverage,fuzzing"),
        cwd=tmp_path,
    )
    assert await fuzzer.wait() == 0
