"""Fetching an address that an agent chose, without opening the hub's own network to it."""

import asyncio
import socket
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from shared.errors import Conflict, Invalid, NotAllowed, TooLarge

MAX_BYTES, MAX_REDIRECTS, SECONDS = 10_000_000, 5, 30
_NAT64, _UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
_AZURE_HOST = ip_address("168.63.129.16")  # It looks public, and is a virtual machine's own host.
_RESERVED = ip_network("192.0.0.0/24")  # Older Pythons call most of it global, a metadata address included.
_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
_certificates = cache(httpx.create_ssl_context)


@dataclass
class Fetched:
    url: str
    body: bytes | None
    """None if it has not changed."""
    content_type: str
    validators: dict[str, str]
    private: bool = False
    """Whether the first request went to an address that is not public."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        return address.is_global and address in _UNICAST
    return address.is_global and not address.is_multicast and address != _AZURE_HOST and address not in _RESERVED


async def fetch(address: str, validators: dict[str, str], private_hosts: Collection[str], by_owner: bool) -> Fetched:
    """The owner's own choice of host may be private. Once it has answered from a public address, it may not."""
    try:
        url = httpx.URL(address)
        chosen, private = url.host, False
        verify = await asyncio.to_thread(_certificates)
        async with asyncio.timeout(SECONDS):
            for hop in range(MAX_REDIRECTS + 1):
                allowed = {*private_hosts, *[chosen] * (by_owner and (private or not hop))}
                # A client for each hop: one that is kept would reuse a connection under another host's name.
                async with httpx.AsyncClient(verify=verify, trust_env=False, timeout=SECONDS) as client:
                    response = await _open(client, url, validators, allowed)
                    private = private if hop else not is_public(response.url.host)
                    if not response.has_redirect_location:
                        return replace(await _read(url, response), private=private)
                    url = url.join(response.headers["location"])
    except (httpx.InvalidURL, UnicodeError, OverflowError):
        raise Invalid("That is not a feed's address; write it like https://example.com/feed.xml.") from None
    except (httpx.HTTPError, OSError, zlib.error) as error:
        raise Conflict(f"The feed could not be fetched ({type(error).__name__}); check its address.") from None
    raise Conflict(f"The feed redirects more than {MAX_REDIRECTS} times; give its final address.")


async def _open(
    client: httpx.AsyncClient, url: httpx.URL, validators: dict[str, str], allowed: Collection[str]
) -> httpx.Response:
    """It connects to the very address that it checked, as a second look-up could give another."""
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
        raise Invalid("A feed's address starts with http:// or https://, and has no user name or password.")
    host = url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = [*dict.fromkeys(str(each[4][0]) for each in found)]
    if url.host not in allowed and not all(map(is_public, addresses)):
        raise NotAllowed(f"{url.host} is not a public address; the owner can add it to feeds.private_hosts.")
    headers = {"Host": url.netloc.decode(), "User-Agent": "Backline", "Accept-Encoding": "gzip", **validators}
    for address in addresses:
        pinned = url.copy_with(host=address)
        request = client.build_request("GET", pinned, headers=headers, extensions={"sni_hostname": host})
        try:
            return await client.send(request, stream=True)
        except httpx.ConnectError:
            continue
    raise Conflict(f"No connection to {url.host} could be made; check the address, and its certificate.")


async def _read(url: httpx.URL, response: httpx.Response) -> Fetched:
    if response.status_code == 304:
        return Fetched(str(url), None, "", {})
    if not response.is_success:
        raise Conflict(f"The feed's server answered {response.status_code}; check its address.")
    # httpx would unpack without a limit.
    gzip = zlib.decompressobj(zlib.MAX_WBITS | 16) if "gzip" in response.headers.get("content-encoding", "") else None
    body, received = bytearray(), 0
    async for chunk in response.aiter_raw():
        body += gzip.decompress(chunk, MAX_BYTES + 1) if gzip else chunk
        if max(len(body), received := received + len(chunk)) > MAX_BYTES:
            raise TooLarge("The feed is over 10 MB; subscribe to a shorter one.")
    given = {asked: response.headers.get(name, "") for name, asked in _VALIDATORS.items()}
    validators = {name: value for name, value in given.items() if value and value.isascii()}
    return Fetched(str(url), bytes(body), response.headers.get("content-type", ""), validators)
