"""Dispatches one ride: offers it to the nearest fitting drivers in turn, and says when the one who
takes it is arriving. `docs/guides/rides.md` explains it, and `dispatcher.rs` does the same in Rust.

Its one argument is the server's address, such as http://localhost:7441.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import Request, urlopen

SERVER = sys.argv[1]
PICKUP = {"lat": 37.7879, "lng": -122.4074}


def call(method: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(SERVER + path, data, method=method)) as response:
        return json.load(response)


def subscribe(query: str) -> Iterator[Any]:
    """Returns the events from now on, which the server sends as lines that begin with `data:`."""
    stream = urlopen(f"{SERVER}/v1/events?{query}")
    return (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))


def dispatch(ride: str) -> None:
    events = subscribe("type=offer&type=fence&type=job")
    tried: list[str] = []
    offer(ride, tried)
    for event in events:
        if event["type"] == "gap":
            raise RuntimeError("some events were missed, so the ride's job must be looked up")
        if ride not in event.get("jobs", []):
            continue
        driver, reason = event["courier_id"], event["reason"]
        if reason == "offered":
            print(f"offered to {driver}")
            act_as_driver(event["offer_id"])
        elif reason == "accepted":
            print(f"{driver} accepted")
        elif event["type"] == "offer":
            print(f"{driver} {reason}: {event.get('decline_reason', 'no answer')}")
            tried.append(driver)
            offer(ride, tried)
        elif event["type"] == "fence":
            print(f"{driver} is arriving")
        else:
            print(f"{driver} {reason} {ride}")
            return


def offer(ride: str, tried: list[str]) -> None:
    """It is refused as `nobody_free` once every fitting driver has been tried."""
    search = {**PICKUP, "radius_m": 3000, "filter": {"where": ["seats>=6"]}, "exclude": tried}
    call("POST", "/v1/offers/nearest", {**search, "jobs": [ride], "payload": {"fare": "18.50"}})


def act_as_driver(offer_id: int) -> None:
    """Stands in for the drivers' app and its backend: ben declines, and anybody else drives the ride."""
    offered = call("GET", f"/v1/offers/{offer_id}")
    driver, ride = offered["courier_id"], offered["jobs"][0]
    if driver == "ben":
        call("POST", f"/v1/offers/{offer_id}/decline", {"reason": "too far"})
        return
    outline = {"type": "Circle", **PICKUP, "radius_m": 150}
    arriving = {"fence_id": f"arriving:{ride}", "outline": outline, "job_id": ride, "once": True}
    call("POST", f"/v1/offers/{offer_id}/accept", {"fences": [arriving]})
    for north in [0.004, 0.002, 0.001, 0.0]:
        report_position(driver, north)
    call("POST", f"/v1/jobs/{ride}/complete", {})


def report_position(driver: str, north: float) -> None:
    """Reports that the driver is so many degrees north of the pickup."""
    time.sleep(0.1)
    position = {"lat": PICKUP["lat"] + north, "lng": PICKUP["lng"]}
    call("POST", "/v1/pings", [{"courier_id": driver, "event_ts": time.time_ns() // 1_000_000, **position}])


def main() -> None:
    for driver, seats, north in [("ana", 4, 0.002), ("ben", 6, 0.004), ("cy", 7, 0.006)]:
        call("PATCH", f"/v1/couriers/{driver}", {"attributes": {"seats": seats}})
        report_position(driver, north)
    dispatch("ride-2")


if __name__ == "__main__":
    main()
