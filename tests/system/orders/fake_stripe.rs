//! As much of Stripe's API as the order API uses, with a ledger, stored answers and scripted
//! faults.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use axum::extract::{Form, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use ring::hmac;
use serde_json::{Value, json};

type Fields = BTreeMap<String, String>;
type Reply = (u16, Value);

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request takes effect, but a proxy on the way back answers 502.
    LostAnswer,
    /// A 500 is stored under the idempotency key, whether or not the request took effect.
    StoredFailure {
        is_done: bool,
    },
    /// A 500 is stored, and the request takes effect when the test says so.
    LateEffect,
    /// The request is refused, for a cause that is the merchant's.
    Refusal,
    RateLimit,
}

#[derive(Default)]
pub struct Ledger {
    pub intents: Vec<Value>,
    pub refunds: Vec<Value>,
    /// Each entry is a path's ending, and what goes wrong with the next POST to such a path.
    pub faults: VecDeque<(&'static str, Fault)>,
    /// The path and the key of each POST.
    pub posts: Vec<(String, String)>,
    pub refunds_are_pending: bool,
    /// The order API's key is not accepted.
    pub is_key_revoked: bool,
    late_requests: Vec<(String, Fields)>,
    answers: HashMap<String, (String, Fields, Reply)>,
}

#[derive(Clone)]
pub struct FakeStripe {
    pub ledger: Arc<Mutex<Ledger>>,
    pub settings: String,
    /// This is called before and after each request takes effect.
    milestone: Arc<dyn Fn() + Send + Sync>,
}

pub fn signature(secret: &str, seconds: i64, body: &str) -> String {
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        format!("{seconds}.{body}").as_bytes(),
    );
    format!("t={seconds},v1={}", hex::encode(tag))
}

fn error(status: u16, kind: &str, message: &str) -> Reply {
    (status, json!({ "error": { "type": kind, "message": message } }))
}

impl FakeStripe {
    /// It runs on a thread of its own, since a test blocks while an instance starts and checks its
    /// key.
    pub async fn start(milestone: impl Fn() + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = format!(
            "payments.provider = 'stripe'\npayments.stripe_url = 'http://{}'\n",
            listener.local_addr().unwrap()
        );
        let stripe = Self { ledger: Arc::default(), settings, milestone: Arc::new(milestone) };
        let router = axum::Router::new().fallback(serve).with_state(stripe.clone());
        let listener = listener.into_std().unwrap();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
            })
        });
        stripe
    }

    /// Returns the amount that is held for the order, and the amount that has been taken and not
    /// refunded.
    pub fn balance(&self, order: &str) -> (i64, i64) {
        let ledger = self.ledger.lock().unwrap();
        let own = || ledger.intents.iter().filter(|intent| intent["metadata"]["order_id"] == order);
        let sum = |status: &str| {
            own().filter(|intent| intent["status"] == status).map(amount).sum::<i64>()
        };
        (
            sum("requires_capture"),
            sum("succeeded") - own().map(|intent| ledger.refunded(&intent["id"])).sum::<i64>(),
        )
    }

    /// Changes the order's intent, as the customer or time would, and returns the event.
    pub fn move_to(&self, order: &str, status: &str, cancellation_reason: Option<&str>) -> String {
        let mut ledger = self.ledger.lock().unwrap();
        let intent = ledger
            .intents
            .iter_mut()
            .find(|intent| intent["metadata"]["order_id"] == order)
            .unwrap();
        (intent["status"], intent["cancellation_reason"]) =
            (status.into(), json!(cancellation_reason));
        event(intent)
    }

    /// Returns the event.
    pub fn move_last_refund_to(&self, status: &str) -> String {
        let mut ledger = self.ledger.lock().unwrap();
        let refund = ledger.refunds.last_mut().unwrap();
        refund["status"] = status.into();
        refund["failure_reason"] =
            json!((status == "failed").then_some("expired_or_canceled_card"));
        event(refund)
    }

    /// Makes a refund as somebody would in Stripe's Dashboard, and returns the event.
    pub fn refund_outside(&self, order: &str, amount: i64) -> String {
        let intent_id = self.intent(order)["id"].as_str().unwrap().to_owned();
        let fields = [("payment_intent", intent_id), ("amount", amount.to_string())];
        let fields = fields.map(|(name, value)| (name.to_owned(), value)).into();
        event(&self.ledger.lock().unwrap().post("/v1/refunds", &fields).1)
    }

    pub fn intent(&self, order: &str) -> Value {
        let intents = &self.ledger.lock().unwrap().intents;
        intents.iter().find(|intent| intent["metadata"]["order_id"] == order).unwrap().clone()
    }

    pub fn apply_late_effects(&self) {
        let mut ledger = self.ledger.lock().unwrap();
        for (path, fields) in std::mem::take(&mut ledger.late_requests) {
            assert_eq!(ledger.post(&path, &fields).0, 200);
        }
    }

    /// Counts the idempotency keys under which an order's requests have come to paths with this
    /// ending.
    pub fn keys_sent_to(&self, order: &str, ending: &str) -> usize {
        let posts = &self.ledger.lock().unwrap().posts;
        let own = posts.iter().filter(|(path, key)| path.ends_with(ending) && key.contains(order));
        BTreeSet::from_iter(own).len()
    }
}

fn event(object: &Value) -> String {
    json!({ "object": "event", "data": { "object": object } }).to_string()
}

fn amount(object: &Value) -> i64 {
    object["amount"].as_i64().unwrap()
}

async fn serve(
    State(stripe): State<FakeStripe>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> impl IntoResponse {
    assert!(
        headers["authorization"] == "Bearer sk_test_key" && headers.contains_key("stripe-version")
    );
    (stripe.milestone)();
    let is_key_revoked = stripe.ledger.lock().unwrap().is_key_revoked;
    let (status, body) = match method {
        _ if is_key_revoked => error(401, "invalid_request_error", "Invalid API Key: sk_test_key"),
        Method::GET => stripe.ledger.lock().unwrap().get(uri.path(), &fields),
        _ => stripe.ledger.lock().unwrap().post_once(
            uri.path(),
            headers["idempotency-key"].to_str().unwrap(),
            fields,
        ),
    };
    (stripe.milestone)();
    let advice = (status == 500).then_some([("stripe-should-retry", "false")]);
    (StatusCode::from_u16(status).unwrap(), advice, axum::Json(body))
}

impl Ledger {
    fn refunded(&self, intent_id: &Value) -> i64 {
        self.refunds
            .iter()
            .filter(|refund| refund["payment_intent"] == *intent_id && refund["status"] != "failed")
            .map(amount)
            .sum()
    }

    fn get(&self, path: &str, fields: &Fields) -> Reply {
        let found = match Vec::from_iter(path.split('/').skip(2))[..] {
            ["payment_methods", id] if id.starts_with("pm_card") => {
                Some(json!({ "id": id, "type": "card" }))
            }
            ["payment_methods", id @ ("pm_ideal" | "pm_mobilepay" | "pm_sepa_debit")] => {
                Some(json!({ "id": id, "type": id[3..] }))
            }
            ["payment_methods", "pm_saved"] => {
                Some(json!({ "id": "pm_saved", "type": "card", "customer": "cus_ana" }))
            }
            ["payment_intents"] => Some(json!({ "object": "list", "data": [] })),
            ["payment_intents", id] => {
                self.intents.iter().find(|intent| intent["id"] == id).cloned()
            }
            ["refunds"] => Some(
                json!({ "data": Vec::from_iter(self.refunds.iter().filter(|refund| refund["payment_intent"] == fields["payment_intent"])) }),
            ),
            _ => None,
        };
        found.map_or_else(
            || error(404, "invalid_request_error", "No such object"),
            |object| (200, object),
        )
    }

    fn post_once(&mut self, path: &str, key: &str, fields: Fields) -> Reply {
        self.posts.push((path.to_owned(), key.to_owned()));
        match self.answers.get(key) {
            Some((first_path, first, reply)) if (&**first_path, first) == (path, &fields) => {
                return reply.clone();
            }
            Some(_) => {
                return error(400, "idempotency_error", "The key was used with other parameters");
            }
            None => {}
        }
        let fault =
            self.faults.pop_front_if(|(ending, _)| path.ends_with(*ending)).map(|(_, fault)| fault);
        let reply = match fault {
            Some(Fault::RateLimit) => {
                return error(429, "invalid_request_error", "Too many requests");
            }
            Some(Fault::StoredFailure { is_done }) => {
                is_done.then(|| self.post(path, &fields));
                error(500, "api_error", "Something went wrong")
            }
            Some(Fault::LateEffect) => {
                self.late_requests.push((path.to_owned(), fields.clone()));
                error(500, "api_error", "Something went wrong")
            }
            Some(Fault::Refusal) => error(400, "invalid_request_error", "A message for developers"),
            _ => self.post(path, &fields),
        };
        self.answers.insert(key.to_owned(), (path.to_owned(), fields, reply.clone()));
        if fault == Some(Fault::LostAnswer) { (502, Value::Null) } else { reply }
    }

    fn post(&mut self, path: &str, fields: &Fields) -> Reply {
        let wanted = || fields["amount"].parse::<i64>().unwrap();
        match Vec::from_iter(path.split('/').skip(2))[..] {
            ["payment_intents"]
                if (&*fields["payment_method_types[]"], &*fields["capture_method"])
                    == ("ideal", "manual") =>
            {
                error(400, "invalid_request_error", "This method does not support manual capture")
            }
            ["payment_intents"] => {
                let id = format!("pi_{}", self.intents.len());
                self.intents.push(json!({
                    "id": id, "currency": fields["currency"], "customer": fields.get("customer"),
                    "amount": wanted(), "status": "requires_confirmation", "client_secret": format!("{id}_secret"),
                    "payment_method": fields["payment_method"], "capture_method": fields["capture_method"],
                    "metadata": { "order_id": fields["metadata[order_id]"] },
                }));
                (200, self.intents.last().unwrap().clone())
            }
            ["payment_intents", id, verb] => advance(
                self.intents.iter_mut().find(|intent| intent["id"] == id).unwrap(),
                verb,
                fields,
            ),
            _ => {
                let intent = self
                    .intents
                    .iter()
                    .find(|intent| intent["id"] == fields["payment_intent"])
                    .unwrap();
                if intent["status"] != "succeeded"
                    || self.refunded(&intent["id"]) + wanted() > amount(intent)
                {
                    return error(400, "invalid_request_error", "There is not so much to refund");
                }
                self.refunds.push(json!({
                    "object": "refund", "id": format!("re_{}", self.refunds.len()),
                    "payment_intent": intent["id"], "amount": wanted(),
                    "status": if self.refunds_are_pending { "pending" } else { "succeeded" },
                    "metadata": { "step": fields.get("metadata[step]") },
                }));
                (200, self.refunds.last().unwrap().clone())
            }
        }
    }
}

fn advance(intent: &mut Value, verb: &str, fields: &Fields) -> Reply {
    let status = match (
        verb,
        intent["status"].as_str().unwrap(),
        intent["payment_method"].as_str().unwrap(),
    ) {
        ("confirm", "requires_confirmation", "pm_card_declined") => {
            (intent["status"], intent["last_payment_error"]) = (
                "requires_payment_method".into(),
                json!({ "type": "card_error", "message": "Your card was declined." }),
            );
            return error(402, "card_error", "Your card was declined.");
        }
        ("confirm", "requires_confirmation", "pm_card_3ds") => {
            let uses_sdk = fields.get("use_stripe_sdk").is_some_and(|value| value == "true");
            intent["next_action"] =
                json!({ "type": if uses_sdk { "use_stripe_sdk" } else { "redirect_to_url" } });
            "requires_action"
        }
        ("confirm", "requires_confirmation", _) if intent["capture_method"] == "manual" => {
            "requires_capture"
        }
        ("confirm", "requires_confirmation", _) | ("capture", "requires_capture", _) => "succeeded",
        ("cancel", status, _) if status.starts_with("requires_") => "canceled",
        _ => {
            return error(
                400,
                "invalid_request_error",
                "The PaymentIntent is in an unexpected state",
            );
        }
    };
    intent["status"] = status.into();
    (200, intent.clone())
}
