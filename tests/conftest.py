import asyncio
import os
import shutil
import uuid
from functools import cache

import psycopg
import pytest
from hypothesis import settings
from sqlalchemy import make_url

from askloop import Askloop
from askloop.config.settings import Embedding
from askloop.kb.embed.loading import Models
from tests.fakes import models as fake_models
from tests.helpers import SAMPLE, configure

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

NO_POSTGRES = "needs PostgreSQL: set TEST_POSTGRES_URL=postgresql://USER@HOST/postgres"
NO_WEAVIATE = "needs Weaviate: set TEST_WEAVIATE_URL=http://HOST:8080, with gRPC on 50051"


@pytest.fixture(scope="session", autouse=True)
def isolated():
    """The developer's own settings stay out, and the real model is loaded once rather than for each home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ:
            if name.startswith(("ASKLOOP_", "ANTHROPIC_", "OPENAI_", "SLACK_")):
                patch.delenv(name)
        load = Models._load
        shared = cache(lambda name: load(Models(Embedding()), name))
        patch.setattr(
            Models,
            "_load",
            lambda self, name: shared(name) if name == Embedding().model else load(self, name),
        )
        yield


@pytest.fixture(scope="session")
def sample_template(tmp_path_factory):
    async def build(home):
        async with Askloop(home) as app:
            await app.ingest([SAMPLE / "docs"])
        return home

    return asyncio.run(build(tmp_path_factory.mktemp("template")))


@pytest.fixture
def home(tmp_path, sample_template):
    """A home that holds the sample KB."""
    return shutil.copytree(sample_template, tmp_path / "home")


@pytest.fixture
async def app(home):
    async with Askloop(home) as app:
        yield app


@pytest.fixture
async def empty(tmp_path):
    async with Askloop(tmp_path / "empty") as app:
        yield app


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


@pytest.fixture
def postgres():
    """The URL of a new database."""
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip(NO_POSTGRES)
    name = f"askloop_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def weaviate():
    return os.environ.get("TEST_WEAVIATE_URL") or pytest.skip(NO_WEAVIATE)


@pytest.fixture(params=["sqlite", "postgres"])
async def stored(request, tmp_path, sample_template):
    """The sample KB, on each kind of database."""
    home = tmp_path / "stored"
    if request.param == "postgres":
        configure(home, database_url=request.getfixturevalue("postgres"))
    else:
        shutil.copytree(sample_template, home)
    async with Askloop(home) as app:
        await app.ingest([SAMPLE / "docs"])
        yield app


@pytest.fixture
async def models():
    async with fake_models.Models() as server:
        yield server


@pytest.fixture
def claude(models, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", fake_models.KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", models.url)
    return models
