//! Webhook signatures, in Stripe's scheme both ways: `t=<Unix seconds>,v1=<HMAC-SHA256 of
//! "t.body">`.

use hexrank_client::Timestamp;
use ring::hmac;

/// A message that is older than this is refused, since it may be a replay.
const TOLERANCE_S: u64 = 300;

fn message(secret: &str, seconds: &str, body: &[u8]) -> (hmac::Key, Vec<u8>) {
    (
        hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        [seconds.as_bytes(), b".", body].concat(),
    )
}

/// Returns the value of the signature header for a message that is sent at `now`.
pub fn sign(secret: &str, body: &[u8], now: Timestamp) -> String {
    let seconds = (now.unix_ms() / 1000).to_string();
    let (key, message) = message(secret, &seconds, body);
    format!("t={seconds},v1={}", hex::encode(hmac::sign(&key, &message)))
}

/// Checks a signature header. While a secret is being replaced it has several signatures, of which
/// one must match.
pub fn verify(secret: &str, header: &str, body: &[u8], now: Timestamp) -> bool {
    let values = |name| header.split(',').filter_map(move |part| part.trim().strip_prefix(name));
    let seconds = values("t=").next().unwrap_or_default();
    let is_recent =
        seconds.parse().is_ok_and(|at: i64| at.abs_diff(now.unix_ms() / 1000) <= TOLERANCE_S);
    let (key, message) = message(secret, seconds, body);
    is_recent
        && values("v1=")
            .take(8)
            .flat_map(hex::decode)
            .any(|tag| hmac::verify(&key, &message, &tag).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_signature_of_the_same_body_holds() {
        let at = |seconds: i64| Timestamp::from_unix_ms(seconds * 1000);
        let header = sign("whsec_a", b"{}", at(1000));
        assert_eq!(
            header,
            "t=1000,v1=857c03773d397d92057cb2494a710df506e33c71b1e2fba087f0aedc667ef532"
        );
        let rolled = header.replace(",", ",v0=00,v1=00,");
        assert!(
            verify("whsec_a", &header, b"{}", at(1300))
                && verify("whsec_a", &rolled, b"{}", at(1000))
        );
        assert!(
            !verify("whsec_a", &header, b"{}", at(1301))
                && !verify("whsec_b", &header, b"{}", at(1000))
        );
        assert!(
            !verify("whsec_a", &header, b"{ }", at(1000))
                && !verify("whsec_a", &header.replace("v1", "v0"), b"{}", at(1000))
        );
    }
}
