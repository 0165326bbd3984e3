//! SIGKILL at each moment of an order's life at which anything passes between two processes.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicI64};

use hexrank_testkit::effort;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::fake_stripe::FakeStripe;
use super::shop::{ANA, DELI, HOME, KIM, OPS, Shop, Who, basket};
use crate::{Served, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    OrderApi,
    StateServer,
}

/// Kills a process at the milestone to which it counts down.
#[derive(Default)]
struct KillSwitch {
    countdown: AtomicI64,
    pid: AtomicI32,
}

impl KillSwitch {
    fn milestone(&self) {
        if self.countdown.fetch_sub(1, SeqCst) == 1 {
            kill_process(Pid::from_raw(self.pid.load(SeqCst)).unwrap(), Signal::KILL).unwrap();
        }
    }

    async fn relay(&self, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let mut bytes = [0; 4096];
        while let Ok(len @ 1..) = from.read(&mut bytes).await {
            // Traffic that names no order is polling, by the test or by the order API, and does not
            // count.
            if bytes[..len].windows(4).any(|window| window == b"ord_") {
                self.milestone();
            }
            let _ = to.write_all(&bytes[..len]).await;
        }
    }
}

async fn counting_proxy(kill_switch: Arc<KillSwitch>, target: watch::Receiver<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (kill_switch, target) = (kill_switch.clone(), target.borrow().clone());
            let Ok(mut server) = TcpStream::connect(target).await else { continue };
            tokio::spawn(async move {
                let ((from_client, to_client), (from_server, to_server)) =
                    (client.split(), server.split());
                tokio::select! {
                    () = kill_switch.relay(from_client, to_server) => {}
                    () = kill_switch.relay(from_server, to_client) => {}
                }
            });
        }
    });
    address
}

struct CrashingShop {
    shop: Shop,
    kill_switch: Arc<KillSwitch>,
    retarget: watch::Sender<String>,
    kills: u64,
}

impl CrashingShop {
    fn restart_killed(&mut self) {
        if self.shop.instances[0].process.try_wait().unwrap().is_some() {
            (self.shop.instances[0], self.kills) = (self.shop.spawn().unwrap(), self.kills + 1);
        }
        if self.shop.server.process.try_wait().unwrap().is_some() {
            self.shop.server.resume().unwrap();
            self.retarget.send(self.shop.server.listen.clone()).unwrap();
            self.kills += 1;
        }
    }

    /// Repeats a request, as an app would, until `is_done` accepts the answer.
    async fn repeat_until(
        &mut self,
        who: Who<'_>,
        line: &str,
        key: &str,
        body: Value,
        is_done: impl Fn(&Value) -> bool,
    ) -> Value {
        let mut last = Value::Null;
        eventually(async || {
            self.restart_killed();
            // A crash of the state server loses the last second of positions.
            let here = json!({ "lat": HOME.0, "lng": HOME.1 });
            self.shop.call(KIM, "POST /v1/courier/ping", here).await;
            let answer = self.shop.keyed(who, line, key, body.clone()).await;
            assert!([0, 200, 201, 503].contains(&answer.status), "{line}: {answer:?}");
            last = answer.json;
            (200..300).contains(&answer.status) && is_done(&last)
        })
        .await;
        self.kill_switch.milestone();
        last
    }

    async fn run_order(&mut self, key: &str, is_delivered: bool) -> String {
        let method = if is_delivered { "pm_card_visa" } else { "pm_ideal" };
        let placed = self.repeat_until(ANA, "POST /v1/orders", key, basket(method), |_| true).await;
        let order = placed["order_id"].as_str().unwrap();
        let (show, act) =
            (format!("GET /v1/orders/{order}"), |verb| format!("POST /v1/orders/{order}/{verb}"));
        self.repeat_until(DELI, &show, key, Value::Null, |order| {
            order["state"] == "awaiting_restaurant"
        })
        .await;
        self.repeat_until(DELI, &act("accept"), key, json!({ "prep_minutes": 1 }), |_| true).await;
        let offers = self
            .repeat_until(KIM, "GET /v1/courier/offers", key, Value::Null, |reply| {
                reply["offers"][0].is_object()
            })
            .await;
        let accept = format!("POST /v1/courier/offers/{}/accept", offers["offers"][0]["offer_id"]);
        let ending = if is_delivered {
            &[(DELI, "ready"), (KIM, "pickup"), (KIM, "deliver")][..]
        } else {
            &[(ANA, "cancel")]
        };
        for (who, line) in
            [(KIM, accept)].into_iter().chain(ending.iter().map(|(who, verb)| (*who, act(verb))))
        {
            self.repeat_until(who, &line, key, Value::Null, |_| true).await;
        }
        let is_paid = |order: &Value| {
            order["payment"]["status"] == "captured"
                && (is_delivered || order["payment"]["refunded_minor"] == order["total_minor"])
        };
        self.repeat_until(OPS, &show, key, Value::Null, is_paid).await;
        eventually(async || {
            self.restart_killed();
            self.shop.count("steps").await == 0
        })
        .await;
        order.to_owned()
    }
}

async fn kill_at_each_step(victim: Victim) {
    let (kill_switch, server) = (Arc::new(KillSwitch::default()), Served::start());
    let stripe = FakeStripe::start({
        let kill_switch = kill_switch.clone();
        move || kill_switch.milestone()
    })
    .await;
    let (retarget, target) = watch::channel(server.listen.clone());
    let settings = "saga.step_s = 1\nadmission.reconcile_s = 0.5\ndispatch.offer_s = 60\ndispatch.lease_s = 0.5";
    let mut shop = Shop::prepare(server, &format!("{}{settings}", stripe.settings), 1).await;
    shop.server_address = counting_proxy(kill_switch.clone(), target).await;
    let mut crashing =
        CrashingShop { shop: shop.with_deli().await, kill_switch, retarget, kills: 0 };

    let mut orders = Vec::new();
    for is_delivered in [true, false] {
        for milestone in (1..).step_by(effort("HEXRANK_KILL_EVERY", 3) as usize) {
            println!("killing {victim:?} at {milestone}; to be delivered: {is_delivered}");
            let process = if victim == Victim::OrderApi {
                &crashing.shop.instances[0].process
            } else {
                &crashing.shop.server.process
            };
            crashing.kill_switch.pid.store(process.id() as i32, SeqCst);
            crashing.kill_switch.countdown.store(milestone, SeqCst);
            let kills = crashing.kills;
            orders.push((
                crashing.run_order(&orders.len().to_string(), is_delivered).await,
                is_delivered,
            ));
            if crashing.kill_switch.countdown.swap(0, SeqCst) > 0 {
                break;
            }
            eventually(async || {
                crashing.restart_killed();
                crashing.kills > kills
            })
            .await;
        }
    }

    let CrashingShop { shop, kills, .. } = crashing;
    shop.assert_settled().await;
    println!("{victim:?}: {kills} kills");
    assert!(kills >= 10 && shop.count("orders").await == orders.len() as i64);
    for (order, is_delivered) in orders {
        let found = shop.get(OPS, &format!("/v1/orders/{order}")).await;
        let (state, taken) = if is_delivered { ("delivered", 9000) } else { ("cancelled", 0) };
        assert_eq!(
            (found["state"].as_str(), stripe.balance(&order)),
            (Some(state), (0, taken)),
            "{found}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_order_api_at_any_step_loses_no_order_money_or_capacity() {
    kill_at_each_step(Victim::OrderApi).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_the_state_server_at_any_step_loses_no_order_money_or_capacity() {
    kill_at_each_step(Victim::StateServer).await;
}
