"""The shop's back end. It serves the page, and gives each signed-in customer their own token."""

import os
import secrets
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from agent import ORDERS, agent
from starlette.applications import Starlette
from starlette.responses import FileResponse, JSONResponse
from starlette.routing import Mount, Route

import reveil

PORT = int(os.getenv("SHOP_PORT", "3000"))
# Secret links stand in for the shop's own sign-in.
SESSIONS = {secrets.token_urlsafe(): customer for customer in ORDERS}

gateway = reveil.Gateway(agent)


@asynccontextmanager
async def lifespan(app):
    async with gateway, reveil.connect(agent.name) as client:
        for session, customer in SESSIONS.items():
            print(f"{customer}: http://127.0.0.1:{PORT}/#{session}", flush=True)
        yield {"client": client}


async def page(request):
    return FileResponse(Path(__file__).with_name("index.html"))


async def token(request):
    customer = SESSIONS.get(request.headers.get("x-session"))
    if customer is None:
        return JSONResponse({"error": "Open one of the links that the shop printed."}, 401)
    return JSONResponse({"user": customer, "token": request.state.client.token(customer)})


routes = [Route("/", page), Route("/token", token, methods=["POST"]), Mount("/agent", gateway)]

if __name__ == "__main__":
    # An access log would show the token in each feed's address.
    uvicorn.run(Starlette(routes=routes, lifespan=lifespan), port=PORT, access_log=False)
