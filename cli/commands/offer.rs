use std::path::PathBuf;

use anyhow::Result;
use hexrank_client::{
    AcceptOffer, CancelOffer, DeclineOffer, GetOffer, Id, LeaseGuard, ListOffers, MakeOffer,
    Millis, OfferNearest,
};

use super::hold::{amounts, named_number};
use super::search::FilterFlags;
use crate::files::AreaFlags;
use crate::remote::{Paging, Remote};

#[derive(clap::Subcommand)]
pub enum Offer {
    /// Offer work to a courier
    Make {
        courier: Id,
        #[command(flatten)]
        terms: OfferFlags,
    },
    /// Offer work to the nearest couriers who can take it
    #[command(allow_negative_numbers = true, mut_arg("expected_version", |flag| flag.hide(true).conflicts_with("lat")))]
    Nearest {
        /// Latitude in degrees
        lat: f64,
        /// Longitude in degrees
        lng: f64,
        /// How far to look
        #[arg(long, default_value_t = 5000.0, value_name = "METRES")]
        radius_m: f64,
        /// Offer to this many at once; the first to accept wins
        #[arg(long, default_value_t = 1)]
        count: u8,
        /// Pass this courier over; may be repeated
        #[arg(long, value_name = "COURIER")]
        exclude: Vec<Id>,
        #[command(flatten)]
        filter: FilterFlags,
        #[command(flatten)]
        terms: OfferFlags,
    },
    /// Accept an offer or a reservation
    Accept {
        offer: u64,
        /// A GeoJSON file of fences to make for the courier, which end with the work
        #[arg(long, value_name = "FILE")]
        fences: Option<PathBuf>,
    },
    /// Decline it for the courier
    Decline {
        offer: u64,
        /// Why the courier declines
        #[arg(long)]
        reason: Option<String>,
    },
    /// Take it back
    Cancel { offer: u64 },
    /// Show an offer
    Show { offer: u64 },
    /// List the live offers
    List(Paging),
}

#[derive(clap::Args)]
pub struct OfferFlags {
    /// A job to offer; may be repeated
    #[arg(long = "job", value_name = "JOB")]
    pub jobs: Vec<Id>,
    /// The life of the offer [default: the server's, or the area's for a reservation]
    #[arg(long, value_name = "SECONDS")]
    pub ttl_s: Option<Millis>,
    /// Refuse unless the courier has this version
    #[arg(long, value_name = "VERSION")]
    pub expected_version: Option<u64>,
    /// Refuse unless this lease is held under this token
    #[arg(long, value_name = "NAME=TOKEN", value_parser = lease_guard)]
    pub lease: Option<LeaseGuard>,
    /// Capacity to hold with the offer; may be repeated
    #[arg(long, value_name = "COUNTER=AMOUNT", value_parser = named_number)]
    pub capacity: Vec<(Id, u64)>,
    /// Any JSON value, to be shown with the offer
    #[arg(long, value_name = "JSON")]
    pub payload: Option<String>,
}

fn lease_guard(text: &str) -> Result<LeaseGuard> {
    named_number(text).map(|(name, token)| LeaseGuard::builder().name(name).token(token).build())
}

impl Offer {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Make { courier, terms } => {
                let offer = MakeOffer::builder()
                    .courier_id(courier)
                    .jobs(terms.jobs)
                    .maybe_payload(terms.payload)
                    .maybe_ttl(terms.ttl_s);
                let guarded =
                    offer.maybe_expected_version(terms.expected_version).maybe_lease(terms.lease);
                remote.change(guarded.capacity(amounts(terms.capacity)?).build())
            }
            Self::Nearest { lat, lng, radius_m, count, exclude, filter, terms } => {
                let search = OfferNearest::builder()
                    .lat(lat)
                    .lng(lng)
                    .radius_m(radius_m)
                    .maybe_payload(terms.payload)
                    .filter(filter.filter());
                let offer =
                    search.exclude(exclude).count(count).jobs(terms.jobs).maybe_ttl(terms.ttl_s);
                remote.change(
                    offer.maybe_lease(terms.lease).capacity(amounts(terms.capacity)?).build(),
                )
            }
            Self::Accept { offer, fences } => {
                let file =
                    fences.map(|path| AreaFlags::default().read_fences(&path)).transpose()?;
                remote.change(
                    AcceptOffer::builder()
                        .offer_id(offer)
                        .maybe_fences(file.map(|(fences, _)| fences))
                        .build(),
                )
            }
            Self::Decline { offer, reason } => {
                remote.change(DeclineOffer::builder().offer_id(offer).maybe_reason(reason).build())
            }
            Self::Cancel { offer } => remote.change(CancelOffer::builder().offer_id(offer).build()),
            Self::Show { offer } => remote.show(GetOffer::builder().offer_id(offer).build()),
            Self::List(page) => {
                remote.show(ListOffers::builder().maybe_after(page.after).limit(page.limit).build())
            }
        }
    }
}
