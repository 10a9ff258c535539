"""Keeps URLs that strangers chose away from this machine and its network."""

import socket
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import aiohttp

from xpose_ray.errors import ItemError

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")


def is_public(host: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged by that."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner is None:
            return address in _GLOBAL_UNICAST and address.is_global
        address = inner
    return address.is_global and not address.is_multicast


def public_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Called for each connection, after resolving, so neither a redirect nor a DNS answer gets round it."""
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise ItemError("private_address", "set fetch.allow_private_addresses to allow it")
    return socket.socket(family, kind, protocol)
