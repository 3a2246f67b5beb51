"""Typed settings, from `askloop.toml` and from ASKLOOP_* variables, which win."""

import re
import tomllib
from datetime import time
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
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


def revealed(secret: SecretStr | None) -> str:
    return secret.get_secret_value().strip() if secret else ""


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
    webhook_url: Url | None = None
    webhook_secret: SecretStr | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.webhook_url and not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", revealed(self.webhook_secret)):
            raise ValueError("webhook_url needs a webhook_secret of up to 256 letters, digits, _ and -")
        return self


class Slack(Access):
    public: bool = True  # to the workspace's members
    outsiders: bool = False
    bot_token: SecretStr | None = None
    app_token: SecretStr | None = None
    signing_secret: SecretStr | None = None
    api_url: Url = "https://slack.com/api/"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.bot_token) != bool(self.app_token or self.signing_secret):
            raise ValueError("needs bot_token, and either app_token (Socket Mode) or signing_secret")
        return self


class WeCom(Access):
    public: bool = True  # to those whom the robot is visible to
    bot_id: str | None = None
    secret: SecretStr | None = None
    name: str | None = None
    url: Url = "wss://openws.work.weixin.qq.com"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.bot_id) != bool(self.secret):
            raise ValueError("needs both bot_id and secret")
        return self


class WeChat(Access):
    app_id: str | None = None
    token: SecretStr | None = None
    aes_key: SecretStr | None = None
    app_secret: SecretStr | None = None
    api_url: Url = "https://api.weixin.qq.com"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.aes_key and not re.fullmatch(r"[A-Za-z0-9+/]{43}", revealed(self.aes_key)):
            raise ValueError("aes_key is the EncodingAESKey, of 43 characters")
        if (self.aes_key or self.app_secret) and not (self.app_id and self.token):
            raise ValueError("needs app_id and token")
        return self


class Plugin(Access):
    """A third party's platform, with whatever further settings its adapter reads."""

    model_config = ConfigDict(extra="allow")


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


class Weaviate(Section):
    url: Annotated[list[Url], NoDecode, BeforeValidator(_listed)] = []  # one, or each node's
    grpc: Ids = []  # host:port for each URL; else its host and port 50051
    api_key: SecretStr | None = None
    embedded: bool = False
    replication: PositiveInt = 1

    @property
    def in_use(self) -> bool:
        return bool(self.url or self.embedded)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.grpc and (
            len(self.grpc) != len(self.url) or not all(re.fullmatch(r".+:\d+", a) for a in self.grpc)
        ):
            raise ValueError("grpc needs one host:port for each url")
        return self


class VoteWords(Section):
    good: list[str] = packaged("votes")["good"]
    bad: list[str] = packaged("votes")["bad"]
    withdraw: list[str] = packaged("votes")["withdraw"]


class Audit(Section):
    at: time = time(3)
    timezone: ZoneInfo | None = None
    bank: Path | None = None
    sample: dict[str, NonNegativeInt] = {"L2": 2, "L3": 5}
    pass_rate: Share = 0.8
    min_length: NonNegativeInt = 0
    reference_closeness: Share = 0.5


class Http(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8700, ge=0, le=65535)


class Limits(Section):
    question_characters: PositiveInt = 4000
    questions_per_minute: PositiveInt = 20
    file_mb: PositiveFloat = 200
    unpacked_mb: PositiveFloat = 1024
    webhook_mb: PositiveFloat = 1
    read_seconds: PositiveFloat = 300


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ASKLOOP_", env_nested_delimiter="__", env_ignore_empty=True)

    database_url: SecretStr | None = None
    embedding: Embedding = Embedding()
    llm: Llm = Llm()
    weaviate: Weaviate = Weaviate()
    telegram: Telegram = Telegram()
    slack: Slack = Slack()
    wecom: WeCom = WeCom()
    wechat: WeChat = WeChat()
    platforms: dict[str, Plugin] = {}
    http: Http = Http()
    sync_minutes: NonNegativeFloat = 10
    keep_days: NonNegativeInt = 0  # how long exchanges are kept; 0 is for ever
    digest_minutes: NonNegativeFloat = 5
    language: Literal["en", "zh"] = "en"  # for the review chat, and for askers who have shown none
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
