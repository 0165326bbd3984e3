use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hexrank_client::{
    Bounds, Condition, CountCouriers, CouriersWithin, Filter, Id, ListTags, Millis, Nearby,
    Position, Region, Status,
};

use crate::files::AreaFlags;
use crate::remote::{Paging, Remote};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct FindNearby {
    /// Latitude in degrees
    lat: f64,
    /// Longitude in degrees
    lng: f64,
    /// How far to look
    #[arg(long, default_value_t = 5000.0, value_name = "METRES")]
    radius_m: f64,
    /// How many to show at most
    #[arg(long, default_value_t = 10)]
    limit: u32,
    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(clap::Args)]
pub struct Within {
    #[command(flatten)]
    region: RegionFlags,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    page: Paging,
}

#[derive(clap::Args)]
pub struct Counts {
    /// The H3 resolution, from 0 to 15
    #[arg(long, default_value_t = 8)]
    resolution: u8,
    #[command(flatten)]
    region: RegionFlags,
    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(clap::Args)]
pub struct Tags {
    #[command(flatten)]
    page: Paging,
}

#[derive(clap::Args)]
pub struct FilterFlags {
    /// Any of available, offered, assigned, on_trip and offline, between commas; or any, as counts assumes [default: available]
    #[arg(long, value_parser = statuses)]
    status: Option<Statuses>,
    #[command(flatten)]
    profile: ProfileFlags,
    /// The oldest position that will do
    #[arg(long, value_name = "SECONDS")]
    max_age_s: Option<Millis>,
    /// Only those who stand in a queue, or only those who do not
    #[arg(long)]
    queued: Option<bool>,
    /// Only those who could be offered one more job now
    #[arg(long)]
    with_room: bool,
}

#[derive(clap::Args)]
pub struct ProfileFlags {
    /// All of these tags, between commas
    #[arg(long, value_delimiter = ',')]
    pub tags: Vec<Id>,
    /// At least one of these tags, between commas
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    pub any_tags: Vec<Id>,
    /// None of these tags, between commas
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    pub not_tags: Vec<Id>,
    /// A condition on an attribute, such as 'seats>=4'; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone)]
struct Statuses(Vec<Status>);

#[derive(clap::Args)]
#[group(multiple = false)]
struct RegionFlags {
    /// An H3 cell
    #[arg(long)]
    cell: Option<String>,
    /// A box
    #[arg(long = "box", value_name = "SOUTH,WEST,NORTH,EAST", allow_hyphen_values = true, value_parser = bounds)]
    bounds: Option<Bounds>,
    /// A GeoJSON file with one area
    #[arg(long, value_name = "FILE")]
    outline: Option<PathBuf>,
}

fn statuses(text: &str) -> Result<Statuses> {
    let named = || text.split(',').map(str::parse).collect::<Result<_, _>>();
    Ok(Statuses(if text == "any" { Status::ALL.to_vec() } else { named()? }))
}

fn bounds(text: &str) -> Result<Bounds> {
    let numbers =
        text.split(',').map(|number| number.trim().parse()).collect::<Result<Vec<f64>, _>>()?;
    let [south, west, north, east] = numbers[..] else { bail!("it takes four numbers") };
    Ok(Bounds::builder().south(south).west(west).north(north).east(east).build())
}

impl FilterFlags {
    pub fn filter(self) -> Filter {
        Filter::builder()
            .maybe_status(self.status.map(|statuses| statuses.0))
            .tags(self.profile.tags)
            .any_tags(self.profile.any_tags)
            .not_tags(self.profile.not_tags)
            .conditions(self.profile.conditions)
            .maybe_max_age(self.max_age_s)
            .maybe_queued(self.queued)
            .with_room(self.with_room)
            .build()
    }
}

impl RegionFlags {
    fn region(self) -> Result<Option<Region>> {
        let Some(file) = self.outline else {
            return Ok(self.cell.map(Region::Cell).or(self.bounds.map(Region::Box)));
        };
        match <[_; 1]>::try_from(AreaFlags::default().read(&file)?.0) {
            Ok([area]) => Ok(Some(Region::Outline(area.outline))),
            Err(areas) => {
                bail!("{}: --outline takes one area, not {}", file.display(), areas.len())
            }
        }
    }
}

impl FindNearby {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let search =
            Nearby::builder().position(Position::new(self.lat, self.lng)).radius_m(self.radius_m);
        remote.show(search.limit(self.limit).filter(self.filter.filter()).build())
    }
}

impl Within {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let region = self.region.region()?.context("give --cell, --box or --outline")?;
        let search = CouriersWithin::builder().region(region).filter(self.filter.filter());
        remote.show(search.maybe_after(self.page.after).limit(self.page.limit).build())
    }
}

impl Counts {
    pub fn run(self, remote: &Remote) -> Result<()> {
        remote.show(
            CountCouriers::builder()
                .resolution(self.resolution)
                .maybe_region(self.region.region()?)
                .maybe_filter(
                    Some(self.filter.filter()).filter(|filter| *filter != Filter::default()),
                )
                .build(),
        )
    }
}

impl Tags {
    pub fn run(self, remote: &Remote) -> Result<()> {
        remote.show(ListTags::builder().maybe_after(self.page.after).limit(self.page.limit).build())
    }
}
