use std::path::PathBuf;

use anyhow::{Context, Result};
use hexrank_client::wire::Version;
use hexrank_loadgen::Bench;
use indicatif::ProgressBar;

use crate::files::AreaFlags;
use crate::remote::Remote;
use crate::{output, runtime};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("kind").required(true).args(["peer", "baseline", "growth", "interference", "overhead"]))]
pub struct RunBench {
    /// Compare with this valkey-server or redis-server program
    #[arg(long, value_name = "PROGRAM")]
    peer: Option<PathBuf>,
    /// Instead, compare with this other build of hexrank
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
    /// Instead, measure how costs grow with the fleet, its density, areas and connections
    #[arg(long)]
    growth: bool,
    /// Instead, measure how long pings and commands take while heavy requests are sent
    #[arg(long)]
    interference: bool,
    /// Instead, measure what conditions add to a search, and fences to a ping
    #[arg(long)]
    overhead: bool,
    /// Fewer and shorter rounds, and the largest fleets made smaller
    #[arg(long)]
    quick: bool,
    /// Run only these workloads or series
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Speak this version of the protocol to hexrank, and not the newest
    #[arg(long, value_name = "VERSION", value_parser = parse_version)]
    protocol: Option<Version>,
    /// Also draw the growth, as SVG
    #[arg(long, value_name = "FILE", conflicts_with_all = ["peer", "baseline", "interference", "overhead"])]
    chart: Option<PathBuf>,
    /// Also measure the growth with the most intricate outline of this GeoJSON file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["peer", "baseline", "interference", "overhead"])]
    areas: Option<PathBuf>,
    #[command(flatten)]
    area_flags: AreaFlags,
}

fn parse_version(text: &str) -> Result<Version> {
    let newest = Version::NEWEST.number();
    Version::from_number(text.parse()?).with_context(|| format!("versions go from 1 to {newest}"))
}

impl RunBench {
    pub fn run(self, remote: &Remote) -> Result<()> {
        runtime::raise_descriptor_limit();
        let mut bench = Bench::new(std::env::current_exe()?);
        (bench.quick, bench.only) = (self.quick, self.only);
        bench.protocol = self.protocol.unwrap_or(bench.protocol);
        let spinner = ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
        let progress = move |name: &str| spinner.set_message(name.to_owned());
        if let Some(peer) = &self.peer {
            return output::print(&bench.compare(peer, progress)?, remote.json);
        }
        if self.interference {
            return output::print(&bench.interfere(progress)?, remote.json);
        }
        if self.overhead {
            return output::print(&bench.measure_overheads(progress)?, remote.json);
        }
        if let Some(baseline) = &self.baseline {
            return output::print(&bench.compare_builds(baseline, progress)?, remote.json);
        }

        let areas = self.areas.map(|path| self.area_flags.read(&path)).transpose()?;
        let outlines: Vec<_> =
            areas.into_iter().flat_map(|(areas, _)| areas).map(|area| area.outline).collect();
        let growth = bench.grow(&outlines, progress)?;
        output::print(&growth, remote.json)?;
        let Some(path) = self.chart else { return Ok(()) };
        std::fs::write(&path, growth.chart()?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
