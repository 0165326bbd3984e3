"""Dispatches a ride through redis-py. The arguments are the server's URL and the protocol's version."""

import json
import sys

import redis

client = redis.Redis.from_url(sys.argv[1], protocol=int(sys.argv[2]), client_name="dispatcher", decode_responses=True)
assert client.ping() and client.client_getname() == "dispatcher"

assert client.geoadd("default", [-122.386, 37.616, "ana", -122.39, 37.62, "bo"]) == 2
assert client.geoadd("default", [-122.391, 37.62, "bo"], xx=True, ch=True) == 1
assert list(client.geopos("default", "ana")[0]) == [-122.386, 37.616]
assert 0.6 < client.geodist("default", "ana", "bo", unit="km") < 0.7
found = client.geosearch("default", member="bo", radius=5, unit="km", sort="ASC", withdist=True)
assert [name for name, _ in found] == ["bo", "ana"], found
assert sorted(name for name, _ in client.zscan_iter("default")) == ["ana", "bo"]
[(name, joined_at)] = client.zrange("queue:lot", 0, -1, withscores=True)
assert (name, joined_at) == ("ana", client.zscore("queue:lot", "ana"))

offer = json.loads(client.execute_command("HX", "reserve_next", '{"area_id": "lot", "jobs": ["ride"]}', "try-1"))
client.execute_command("HX", "accept_offer", json.dumps({"offer_id": offer["offer_id"]}))
assert client.georadius("default", -122.386, 37.616, 5, unit="km") == ["bo"]
assert "accepted" in str(client.xread({"events": "0"}, block=1000))

pipeline = client.pipeline(transaction=False)
assert pipeline.zrem("default", "bo").zcard("default").execute() == [1, 1]
try:
    client.pipeline().zrem("default", "ana").execute()
    sys.exit("a transaction was taken")
except redis.ResponseError as error:
    assert "There are no transactions" in str(error), error
assert client.zcard("default") == 1
print("done")
