use hexrank_protocol::{self as protocol, Millis, Page, Reply, Request, Stale};

use crate::vectors;

pub fn request(name: &str, json: &str) -> Option<Request> {
    macro_rules! parse {
        ($($kind:ident)*) => {
            match name {
                $(stringify!($kind) => Some(serde_json::from_str::<protocol::$kind>(json).unwrap().into()),)*
                "Stale" => Some(Stale::new(Millis::new(1500), serde_json::from_str::<protocol::FindQueues>(json).unwrap()).into()),
                _ => None,
            }
        };
    }
    parse! {
        Nearby CouriersWithin CountCouriers GetCourier ReadQueue GetArea ListAreas GetOffer
        ListOffers GetJob ListJobs GetCounter ListCounters GetHold ListHolds GetLease
        ListLeases ListEvents SetStatus SetMaxJobs BlockCourier UnblockCourier PutAreas
        DeleteArea ReserveNext RemoveMember MakeOffer AcceptOffer DeclineOffer CancelOffer
        CompleteJob ReleaseJob SetCounter RaiseCounter ReconcileCounter DeleteCounter PlaceHold
        ConfirmHold ReleaseHold ConsumeHold AcquireLease RenewLease ReleaseLease OfferNearest AwaitEvents
        ExportQueue GetPlace CourierHistory AreaHistory GetExpiry MoveMember PauseArea ResumeArea
        GrantPass RevokePass FreezeExpiry ThawExpiry ReadBackup FindQueues
        GetCluster AddNode RemoveNode TransferLeader
    }
}

pub fn reply(name: &str, json: &str) -> Reply {
    macro_rules! parse {
        ($($kind:ident)*; $($page:ident of $item:ident)*) => {
            match name {
                $(stringify!($kind) => serde_json::from_str::<protocol::$kind>(json).unwrap().into(),)*
                $(stringify!($page) => serde_json::from_str::<Page<protocol::$item>>(json).unwrap().into(),)*
                "Aged" => reply("QueuesFound", json).aged(40),
                _ => panic!("no such type as {name}"),
            }
        };
    }
    parse! {
        Refusal PingResult Nearest CellCounts Courier Queue Reservation Area AreaSummary
        AreasLoaded Offer Job Counter Reconciled Hold Lease Events NearestOffers EventBatch
        Place Expiry BackupPart QueuesFound Cluster;
        LocatedPage of Located AreaPage of AreaSummary OfferPage of Offer JobPage of Job
        CounterPage of Counter HoldPage of Hold LeasePage of Lease EventPage of Event
    }
}

#[track_caller]
fn assert_encodes<T>(value: T, bytes: &[u8])
where
    T: borsh::BorshSerialize + borsh::BorshDeserialize + PartialEq + std::fmt::Debug,
{
    assert_eq!(borsh::to_vec(&value).unwrap(), bytes, "{value:?}");
    assert_eq!(borsh::from_slice::<T>(bytes).unwrap(), value);
    assert!((0..bytes.len()).all(|len| borsh::from_slice::<T>(&bytes[..len]).is_err()));
}

#[test]
fn every_value_has_its_golden_bytes() {
    for (name, json, bytes) in vectors() {
        match request(name, json) {
            Some(request) => assert_encodes(request, &bytes),
            None => assert_encodes(reply(name, json), &bytes),
        }
    }
}
