import asyncio
import io
import json
import logging
import re
import string
import subprocess
import sys
from pathlib import Path

import pytest

from askloop.cli import main
from askloop.config.language import packaged
from askloop.config.settings import Section, Settings
from askloop.kb.assistants import Options
from tests.fakes.slack import Slack
from tests.fakes.telegram import Telegram
from tests.fakes.wechat import WeChat
from tests.fakes.wecom import WeCom
from tests.helpers import ENCODER, WARRANTY, configure, write_jsonl

ROOT = Path(__file__).parents[2]


@pytest.fixture
def askloop(home, capsys, monkeypatch):
    def run(*arguments, status=0, typed="", home=home):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        monkeypatch.setattr(logging.root, "handlers", [])
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments), "--home", str(home)])
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return json.loads(out) if "--json" in arguments else err if status else out

    return run


def test_the_loop_in_a_new_home(askloop, tmp_path):
    home = tmp_path / "new"
    assert "3 added" in askloop("init", "--sample", home=home)
    lines = [
        ENCODER,
        "bad: too long",
        "/pending",
        "/approve 1 Hold SET.",
        "what's the way to reset an encoder",
    ]
    chat = askloop("chat", typed="\n".join(lines), home=home)
    assert "P-31" in chat and f"#1 {ENCODER}" in chat and chat.count("Hold SET.") == 2
    assert askloop("audit", "--cron", home=home) == ""


def test_json_has_the_field_names_of_the_python_api(askloop):
    answer = askloop("ask", WARRANTY, "--json")
    assert answer.keys() >= {"id", "text", "answered", "confidence", "sources"}
    assert askloop("search", WARRANTY, "--json")[0].keys() >= {"document", "text", "score", "location"}
    assert "FEEDBACK" in askloop("ask", WARRANTY, "--explain")


def test_review(askloop):
    askloop("ask", "Do you ship to Canada?")
    assert [case["id"] for case in askloop("review", "list", "--json")] == [1]
    assert "Passage" in askloop("review", "show", 1)
    assert "gaps: 1" in askloop("review", "auto") and "Canada" in askloop("review", "gaps")
    askloop("review", "approve", 1, "--document", "support.md")
    assert "already approved" in askloop("review", "reject", 1, status=1)
    askloop("review", "undo", 1)
    askloop("review", "export")
    assert "changed: 0" in askloop("review", "import") and "QUESTIONS" in askloop("stats")


def test_kbs_documents_assistants_and_users(askloop, docs):
    (docs / "a.md").write_text("# Canteen\nIt opens at noon.")
    assert askloop("read", docs / "a.md", "--json") == [
        {"document": "a.md", "location": "Canteen", "text": "Canteen\nIt opens at noon."}
    ]
    askloop("kb", "create", "staff")
    askloop("ingest", docs, "--kb", "staff")
    askloop("assistant", "create", "hr", "--kb", "staff")
    askloop("assistant", "set", "hr", "passages=2", "greeting=Hi there")
    [passage] = askloop("docs", "show", "a.md", "--json")
    askloop("docs", "passage", "edit", passage["id"], "It opens at one.")
    askloop("docs", "passage", "link", passage["id"], "When is lunch?")
    assert "at one" in askloop("ask", "When is lunch?", "--assistant", "hr")
    assert askloop("assistant", "show", "hr", "--json")["passages"] == 2 and "staff" in askloop("kb", "list")
    askloop("user", "add", "ann", "--role", "admin")
    assert re.fullmatch(r"askloop_\S+\n", askloop("user", "key", "ann"))
    assert askloop("user", "list", "--json")[0]["keys"] == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ingest", "absent"], "does not exist"),
        (["read", "absent.pdf"], "No such file"),
        (["ask", " "], "empty"),
        (["ask", "x" * 4001], "4000 characters"),
        (["review", "show", 10**30], "no case"),
        (["search", "x", "--assistant", "absent"], "no assistant"),
        (["assistant", "set", "default", "passages=many"], "passages"),
        (["backup", "absent/folder/file.zip"], "No such file"),
        (["diagnose", "absent.log"], "No such file"),
    ],
)
def test_a_mistake_gets_one_line(askloop, arguments, cause):
    [line] = askloop(*arguments, status=1).splitlines()
    assert cause in line


def test_settings_come_from_variables_and_a_bad_one_is_named_without_its_value(askloop, home, monkeypatch):
    monkeypatch.setenv("ASKLOOP_TELEGRAM__MODERATORS", "12, 34")
    assert Settings(telegram={"public": True}).telegram.model_dump(include={"moderators", "public"}) == {
        "moderators": ["12", "34"],
        "public": True,
    }
    configure(home, telegram={"tokn": "123:secret-value"})
    error = askloop("stats", status=1)
    assert "telegram.tokn: unknown name" in error and "secret-value" not in error


def test_cron_exit_statuses(askloop, home):
    assert "Nothing to audit" in askloop("audit", "--cron", status=2)
    write_jsonl(home / "questions.jsonl", [{"question": WARRANTY, "keywords": ["absent"]}])
    askloop("audit", "--cron", status=1)


async def test_doctor_tries_each_platforms_credentials(askloop, home):
    async with Telegram() as telegram, Slack() as slack, WeCom() as wecom, WeChat() as wechat:
        right = {fake.name: fake.settings() for fake in (telegram, slack, wecom, wechat)}
        configure(home, **right)
        assert all(check["ok"] for check in await asyncio.to_thread(askloop, "doctor", "--json"))
        wrong = {"telegram": "token", "slack": "app_token", "wecom": "secret", "wechat": "app_secret"}
        configure(home, **{name: right[name] | {key: "1:wrong"} for name, key in wrong.items()})
        checks = await asyncio.to_thread(askloop, "doctor", "--json", status=1)
    failed = {check["part"]: check["detail"] for check in checks if not check["ok"]}
    assert failed.keys() == wrong.keys() and all(
        f"{name}.{key}" in failed[name] for name, key in wrong.items()
    )


def test_a_command_that_needs_no_model_loads_none(home):
    command = [sys.executable, "-P", "-X", "importtime", "-m", "askloop", "--home", home, "review", "list"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(torch|onnxruntime|alembic|fastapi|telegram|anthropic|weaviate)\n", imported)


def test_both_languages_have_every_message_with_the_same_blanks():
    english, chinese = (
        {
            key: {field for _, field, *_ in string.Formatter().parse(text) if field}
            for key, text in packaged(f"messages/{language}").items()
        }
        for language in ("en", "zh")
    )
    assert english == chinese


def test_the_manual_names_every_setting_and_option():
    def names(model, prefix=""):
        for name, field in model.model_fields.items():
            nested = isinstance(field.default, Section)
            yield from names(field.annotation, f"{name}.") if nested else [prefix + name]

    manual = (ROOT / "docs/settings.md").read_text()
    shared = {"moderators", "moderator_kbs", "review_chat", "public"}
    wanted = [
        name if name.partition(".")[2] not in shared else f"PLATFORM.{name.partition('.')[2]}"
        for name in names(Settings)
    ]
    assert [name for name in (*wanted, *Options.model_fields) if f"`{name}`" not in manual] == []
