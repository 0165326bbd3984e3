//! The delivery fees, which a currency and a named zone may each set for themselves.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::AdmissionSettings;

/// The keys are ISO 4217 codes.
pub(crate) type FeesByCurrency = BTreeMap<String, Fees>;

section! {
    #[derive(Copy)]
    pub(crate) struct Fees {
        pub fee_minor: Option<u32> = None,
        pub busy_fee_minor: Option<u32> = None,
    }
}

section! {
    pub(crate) struct ZoneFees {
        pub fee_minor: Option<u32> = None,
        pub busy_fee_minor: Option<u32> = None,
        pub fees: FeesByCurrency = FeesByCurrency::new(),
    }
}

pub(super) fn check_currencies(fees: &FeesByCurrency) -> Result<(), String> {
    let is_code =
        |code: &str| code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase());
    match fees.keys().find(|code| !is_code(code)) {
        Some(code) => Err(format!("admission.fees: {code:?} must be three capitals, such as EUR")),
        None => Ok(()),
    }
}

impl AdmissionSettings {
    /// Returns `fee_minor` and `busy_fee_minor`, each from the most particular setting that has it.
    pub fn fees_for(&self, zone: &ZoneFees, currency: &str) -> (u32, u32) {
        let in_currency = |fees: &FeesByCurrency| fees.get(currency).copied().unwrap_or_default();
        let in_zone = Fees { fee_minor: zone.fee_minor, busy_fee_minor: zone.busy_fee_minor };
        let choices = [in_currency(&zone.fees), in_zone, in_currency(&self.fees)];
        (
            choices.iter().find_map(|fees| fees.fee_minor).unwrap_or(self.fee_minor),
            choices.iter().find_map(|fees| fees.busy_fee_minor).unwrap_or(self.busy_fee_minor),
        )
    }
}
