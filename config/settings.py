"""Typed settings, from `askloop.toml` and from ASKLOOP_* variables, which win."""

import re
import tomllib
from datetime import time
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as VariableError

from askloop.config.errors import AskloopError, explain
from askloop.config.home import Home
from askloop.config.language import packaged


def _listed(value: object) -> object:
    """Take `12,34` and `["12", "34"]` from a variable, and a lone id from the file."""
    return re.findall(r"""[^\s,\[\]"']+""", str(value)) if isinstance(value, str | int) else value


Ids = Annotated[list[str], NoDecode, BeforeValidator(_listed)]
Url = Annotated[str, Field(pattern=r"^(http|ws)s?://\S+$")]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Access(Section):
    """Who gets in on one platform."""

    moderators: Ids = []
    moderator_kbs: dict[str, Ids] = {}  # a moderator who is named here tends only these KBs
    review_chat: str | None = None
    public: bool = False


class Telegram(Access):
    token: SecretStr | None = None
    api_url: Url = "https://api.telegram.org"


class Embedding(Section):
    model: str = "ibm-granite/granite-embedding-97m-multilingual-r2"
    device: str = "cpu"
    base_url: Url | None = None
    api_key: SecretStr | None = None

    @property
    def identity(self) -> str:
        return f"{self.model} at {self.base_url}" if self.base_url else self.model


class Llm(Section):
    model: str | None = None
    base_url: Url | None = None
    api_key: SecretStr | None = None
    seconds: PositiveFloat = 30
    max_tokens: PositiveInt = 4096
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    native_citations: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.base_url and not self.model:
            raise ValueError("with base_url, model is needed too")
        return self


class VoteWords(Section):
    good: list[str] = packaged("votes")["good"]
    bad: list[str] = packaged("votes")["bad"]
    withdraw: list[str] = packaged("votes")["withdraw"]


class Audit(Section):
    at: time = time(3)
    timezone: ZoneInfo | None = None
    pass_rate: Share = 0.8


class Limits(Section):
    question_characters: PositiveInt = 4000
    questions_per_minute: PositiveInt = 20
    file_mb: PositiveFloat = 200
    unpacked_mb: PositiveFloat = 1024
    read_seconds: PositiveFloat = 300


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ASKLOOP_", env_nested_delimiter="__", env_ignore_empty=True)

    database_url: SecretStr | None = None
    embedding: Embedding = Embedding()
    llm: Llm = Llm()
    telegram: Telegram = Telegram()
    votes: VoteWords = VoteWords()
    audit: Audit = Audit()
    limits: Limits = Limits()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(home: Home) -> Settings:
    try:
        text = home.settings.read_text(encoding="utf-8-sig") if home.settings.exists() else ""
        return Settings(**tomllib.loads(text))
    except UnicodeDecodeError:
        raise AskloopError(f"{home.settings} is not UTF-8. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise AskloopError(f"{home.settings} is not valid TOML: {error}.") from None
    except (ValidationError, VariableError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise AskloopError(f"Bad setting in {home.settings} or an ASKLOOP_ variable: {cause}.") from None
