"""Takes a ride and an order through the packages `state` and `orders`, which openapi-python-client has made."""

import json
import os
import time
from datetime import datetime, timezone

import orders
import state
from orders import models as order_models
from orders.api.default import accept, deliver, list_offers, pick_up, ping, place_order, show_order
from orders.api.default import accept_offer as accept_delivery
from state import models
from state.api.default import accept_offer, complete_job, nearby, read_queue, reserve_next, send_pings


def until(read, has_come):
    for _ in range(6000):
        if has_come(value := read()):
            return value
        time.sleep(0.02)
    raise TimeoutError(value)


server = state.Client(os.environ["STATE_URL"])
pings = [models.Ping(courier_id="py", event_ts=datetime.now(timezone.utc), lat=lat, lng=-122.386) for lat in (37.616, 99)]
assert [result.result for result in send_pings.sync(client=server, body=pings).results] == ["applied", "refused"]
assert "py" in [courier.courier_id for courier in nearby.sync(client=server, lat=37.616, lng=-122.386, radius_m=50).couriers]
assert read_queue.sync("lot", client=server).couriers[0].courier_id == "py"
reserved = reserve_next.sync("lot", client=server, body=models.ReserveNextBody(jobs=["py-ride"]), idempotency_key="py")
assert accept_offer.sync(reserved.offer_id, client=server).state == models.OfferState.ACCEPTED
assert complete_job.sync("py-ride", client=server).state == models.JobState.COMPLETED
assert reserve_next.sync("lot", client=server).code == models.Code.NOBODY_FREE

tokens = json.loads(os.environ["TOKENS"])
customer, restaurant, courier = (
    orders.AuthenticatedClient(os.environ["ORDERS_URL"], tokens[role]) for role in ("customer", "restaurant", "courier")
)
ping.sync(client=courier, body=order_models.Report(lat=55.68, lng=12.57, availability_status=order_models.BaseStatus.AVAILABLE))
basket = order_models.Basket(
    restaurant_id="deli",
    items=[order_models.Wanted(item_id="soup", quantity=2, price_minor=4500)],
    dropoff=order_models.Place(lat=55.69, lng=12.57),
    payment_method="pm_card_visa",
)
order_id = place_order.sync(client=customer, body=basket, idempotency_key="py").order_id
until(lambda: show_order.sync(order_id, client=customer), lambda order: order.state == "awaiting_restaurant")
accept.sync(order_id, client=restaurant, body=order_models.Acceptance(prep_minutes=0))
[offer] = until(lambda: list_offers.sync(client=courier).offers, lambda offers: offers and offers[0].stops)
accept_delivery.sync(offer.offer_id, client=courier)
pick_up.sync(order_id, client=courier)
assert deliver.sync(order_id, client=courier).state == "delivered"
print("done")
