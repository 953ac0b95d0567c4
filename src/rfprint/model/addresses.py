"""Which device each address belongs to."""

from collections import Counter

from rfprint.bursts import Bursts
from rfprint.scoring.roster import refusal
from rfprint.support.progress import log


def owners_of(bursts: Bursts) -> dict[str, str]:
    """Each address that the bursts bear, and the device that bore it most."""
    owners: dict[str, str] = {}
    for (sender, device), _ in Counter(
        zip(bursts.sender, bursts.device, strict=True)
    ).most_common():
        if sender and (owner := owners.setdefault(sender, device)) != device:
            sessions = set(bursts.session[(bursts.sender == sender) & (bursts.device == device)])
            log.warning(
                "Session %s of %r bears %s, which is taken to be the address of %r.",
                *(", ".join(map(repr, sorted(sessions))), device, sender, owner),
            )
    return owners


def announcers_of(bursts: Bursts, earlier: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each network's name, and the devices that announce it here or did ``earlier``."""
    pairs = {(ssid, device) for ssid, devices in earlier.items() for device in devices}
    ssids: dict[str, list[str]] = {}
    for ssid, device in sorted(pairs | set(zip(bursts.ssid, bursts.device, strict=True))):
        if ssid:
            ssids.setdefault(ssid, []).append(device)
    return ssids


def require_own_addresses(bursts: Bursts, owners: dict[str, str]) -> None:
    """Refuse a session most of whose addresses are another enrolled device's."""
    bursts = bursts[bursts.sender != ""]
    sessions = list(zip(bursts.device, bursts.session, strict=True))
    sizes = Counter(sessions)
    borne = Counter(zip(sessions, map(owners.get, bursts.sender), strict=True))
    for ((device, session), owner), count in borne.items():
        if owner not in (None, device) and 2 * count > sizes[device, session]:
            raise refusal(f"session {session!r} of {device!r} bears the address of {owner!r}")
