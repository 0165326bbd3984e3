use std::path::PathBuf;

use anyhow::Result;
use hexrank_client::{DeleteArea, FindQueues, GetArea, Id, ListAreas, PutAreas, TryAreas};
use hexrank_server::input::load_in_parts;

use crate::files::{AreaFlags, Loaded};
use crate::remote::{Paging, Remote};
use crate::{output, runtime};

#[derive(clap::Subcommand)]
pub enum Areas {
    /// Create or replace the areas of a GeoJSON file, all or none
    Load {
        /// The file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        flags: AreaFlags,
        /// Change nothing, and show who would lose a place
        #[arg(long)]
        dry_run: bool,
        /// Load a large file in parts, so that other commands do not wait for it. If it is cut short, some parts are loaded
        #[arg(long, conflicts_with_all = ["dry_run", "idempotency_key"])]
        in_parts: bool,
    },
    /// List areas with the lengths of their queues
    List {
        /// Only those of this city
        #[arg(long)]
        city: Option<Id>,
        #[command(flatten)]
        page: Paging,
    },
    /// Show an area's policy and outline
    Show { area: Id },
    /// List the areas whose queues should supply a pickup
    #[command(allow_negative_numbers = true)]
    At { lat: f64, lng: f64 },
    /// Delete an area and its queue
    Delete { area: Id },
}

impl Areas {
    pub fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Load { file, flags, dry_run, in_parts } => {
                let (areas, skipped) = flags.read(&file)?;
                if dry_run {
                    let loaded = remote.call(TryAreas::builder().areas(areas).build())?;
                    return output::print(&Loaded { loaded, skipped }, remote.json);
                }
                let loaded = match in_parts {
                    true => runtime::block_on(async {
                        let client = remote.connect().await?;
                        remote.explain(load_in_parts(areas, |part| client.call(part)).await)
                    })?,
                    false => remote.call_once(PutAreas::builder().areas(areas).build())?,
                };
                output::print(&Loaded { loaded, skipped }, remote.json)
            }
            Self::List { city, page } => remote.show(
                ListAreas::builder()
                    .maybe_city_id(city)
                    .maybe_after(page.after)
                    .limit(page.limit)
                    .build(),
            ),
            Self::Show { area } => remote.show(GetArea::builder().area_id(area).build()),
            Self::At { lat, lng } => remote.show(FindQueues::builder().lat(lat).lng(lng).build()),
            Self::Delete { area } => remote.change(DeleteArea::builder().area_id(area).build()),
        }
    }
}
