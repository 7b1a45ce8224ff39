"""The API under /v1, as a Litestar app."""

from functools import cache
from types import ModuleType
from typing import Any, cast

import msgspec
from litestar import Litestar, Router, get
from litestar.config.cors import CORSConfig
from litestar.di import Provide
from litestar.handlers import HTTPRouteHandler

from reveil.actors.gateway.asgi import JSON, App
from reveil.actors.gateway.feeds import Feeds
from reveil.broker.broker import Broker
from reveil.client import Client
from reveil.http import (
    asyncapi,
    credential_routes,
    feed,
    figure_routes,
    memory_routes,
    openapi,
    operator_routes,
    privacy_routes,
    replay_routes,
    rollout_routes,
    user_routes,
)
from reveil.http.admission import Admission
from reveil.http.errors import as_response


def make_api(broker: Broker, feeds: Feeds) -> App:
    """Every route but the OpenAPI document stands behind admission."""
    client = Client(broker)
    users = Router(
        operator_routes.USER,
        route_handlers=_routes(user_routes, memory_routes, credential_routes, feed),
        opt={"users": True},
        tags=["user"],
    )
    operator = Router(
        "/",
        route_handlers=_routes(
            operator_routes, figure_routes, privacy_routes, replay_routes, rollout_routes, asyncapi
        ),
        tags=["operator"],
    )
    admitted = Router(
        "/v1",
        route_handlers=[users, operator],
        middleware=[cast(Any, Admission(broker).around)],
        dependencies={
            "client": Provide(lambda: client, sync_to_thread=False),
            "feeds": Provide(lambda: feeds, sync_to_thread=False),
        },
    )
    document = cache(lambda: msgspec.json.encode(openapi.describe(admitted)))

    @get("/openapi.json", media_type=JSON, include_in_schema=False)
    async def get_openapi() -> bytes:
        return document()

    app = Litestar(
        [admitted, get_openapi],
        cors_config=_cors(broker.settings.origins),
        exception_handlers={Exception: as_response},
        openapi_config=None,  # it would serve pages that load scripts from other sites
        logging_config=None,  # it would take over the root logger
        request_max_body_size=None,  # admission has a limit for each route
    )
    return cast(App, app)


def _routes(*modules: ModuleType) -> list[HTTPRouteHandler]:
    found = (each for module in modules for each in vars(module).values())
    return [each for each in found if isinstance(each, HTTPRouteHandler)]


def _cors(origins: list[str]) -> CORSConfig | None:
    headers = ["authorization", "content-type", "last-event-id"]
    methods: Any = ["GET", "POST", "PUT", "PATCH", "DELETE"]
    config = CORSConfig(origins, methods, headers, expose_headers=["retry-after"])
    return config if origins else None
