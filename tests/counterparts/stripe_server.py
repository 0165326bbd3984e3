"""Serves localstripe on a free loopback port, and prints the port."""

import socket

from aiohttp import web
from localstripe import resources, server

# Its own command would listen on every address, and keep its state in the temporary folder.
resources.Store.dump_to_disk = lambda self: None

read_fields = server.get_post_data


async def read_known_fields(request: web.Request, remove_auth: bool = True) -> dict:
    """Drops two fields of a confirmation that Stripe takes and localstripe refuses."""
    fields = await read_fields(request, remove_auth)
    return {name: fields[name] for name in fields or {} if name not in ("return_url", "use_stripe_sdk")}


server.get_post_data = read_known_fields

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(server.app, sock=listener, print=None)
