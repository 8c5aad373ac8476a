//! `quorumbox plan`: searches placements, saves the best, and measures the best few.

use std::num::NonZeroU8;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ArgGroup;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::{Availabilities, Folder, PROFILE, write_atomically};
use quorumbox_model::settings::{Share, Span, limits};

use super::engine::EngineArgs;
use super::{print, run};
use crate::placement::{Advice, Criteria, FailureDomain, Objective, ReadMode};
use crate::profile::{self, Cloud, DEFAULT_SYNC, Matrix, Overrides, divide};

/// How many placements `--run` measures.
const MEASURED: usize = 3;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("table").required(true).args(["cloud", "matrix"])))]
pub(super) struct Args {
    /// Take round trips from this cloud's published table
    #[arg(long, ignore_case = true)]
    cloud: Option<Cloud>,
    /// Take them from a CSV file of milliseconds, as a square or a triangle
    #[arg(long, value_name = "FILE")]
    matrix: Option<PathBuf>,
    /// The clients' regions, evenly or with shares, as in us-east-1=70,eu-west-1=30
    #[arg(long, required = true, value_delimiter = ',', value_name = "REGION[=SHARE],...")]
    clients: Vec<String>,
    /// The regions that may have nodes [default: all]
    #[arg(long, value_delimiter = ',', value_name = "REGION,...")]
    regions: Vec<String>,
    /// The regions that must have one
    #[arg(long, value_delimiter = ',', value_name = "REGION,...")]
    require: Vec<String>,
    /// Cluster sizes
    #[arg(long, value_delimiter = ',', default_value = "3,5", value_name = "N,...", value_parser = |text: &str| text.trim().parse::<usize>())]
    sizes: Vec<usize>,
    /// The failure that writes must outlive
    #[arg(long, default_value = "region", ignore_case = true)]
    survive: FailureDomain,
    /// Whose latency to rank by
    #[arg(long, default_value = "mean", ignore_case = true)]
    objective: Objective,
    /// A limit for every client, after every tolerated failure, whichever survivor leads
    #[arg(long, value_name = "TIME")]
    max_write: Option<Span>,
    /// The share of operations that are reads
    #[arg(long, default_value = "0%", value_name = "PERCENT")]
    reads: Share,
    /// How reads are answered
    #[arg(long, default_value = "read-index", ignore_case = true)]
    read_mode: ReadMode,
    /// The time that a sync takes
    #[arg(long, default_value_t = Span(DEFAULT_SYNC), value_name = "TIME")]
    fsync: Span,
    /// The share of time for which a node, a zone and a region are up [default: 99.9%,99.99%,99.99%]
    #[arg(long, value_delimiter = ',', value_name = "NODE,ZONE,REGION")]
    availability: Vec<Share>,
    /// How many placements to show
    #[arg(long, default_value = "10", value_name = "N")]
    top: NonZeroU8,
    /// Measure the best three that differ in their regions or leader, into `run` in the folder
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    engine: EngineArgs,
    /// The folder for the best profile and the chart, new or empty [default: results/plan-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print only the placements as JSON or, with --run, only the run's summary.json
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let criteria = args.criteria().map_err(Error::bad_input)?;
    let advice = criteria.advise(args.top.get().into()).map_err(Error::bad_input)?;
    let json = serde_json::to_string_pretty(&advice)? + "\n";
    if advice.placements.is_empty() {
        print(if args.json { json } else { advice.terminal() })?;
        return Ok(Exit::Broken);
    }
    let plan = profile::load_text("plan", &advice.profile(MEASURED), &Overrides::default());
    let plan = plan.map_err(Error::bad_input)?;
    let folder = Folder::create(args.out.as_deref(), "plan")?;
    save(&folder, &advice, &json)?;
    let folder = folder.path();
    if !args.json {
        let [profile, chart] = [PROFILE, "trade-off.png"].map(|file| folder.join(file));
        let saved =
            format!("Profile of the best: {}\nChart: {}", profile.display(), chart.display());
        print(format!("{}\n{saved}\n{}", advice.terminal(), if args.run { "\n" } else { "" }))?;
    } else if !args.run {
        print(json)?;
    }
    if !args.run {
        return Ok(Exit::Done);
    }
    let options = run::Options {
        engine: args.engine,
        out: Some(folder.join("run")),
        json: args.json,
        ..Default::default()
    };
    run::run_plan(&plan, &options)
}

fn save(folder: &Folder, advice: &Advice<'_>, json: &str) -> Result<(), Error> {
    folder.write_profile(&advice.profile(1))?;
    write_atomically(&folder.path().join("plan.json"), json.as_bytes())?;
    advice.chart(folder.path())
}

impl Args {
    fn criteria(&self) -> anyhow::Result<Criteria> {
        let matrix = match (self.cloud, &self.matrix) {
            (Some(cloud), _) => cloud.matrix(),
            (None, path) => Matrix::read(path.as_ref().expect("clap requires a table"))?,
        };
        let required = regions(&matrix, &self.require).context("--require")?;
        let mut candidates = regions(&matrix, &self.regions).context("--regions")?;
        if candidates.is_empty() {
            candidates.extend(0..matrix.places.len());
        }
        candidates.extend(&required);
        let clients = clients(&matrix, &self.clients).context("--clients")?;
        let mut used = candidates.iter().chain(clients.iter().map(|(region, _)| region));
        if let Some(&zone) = used.find(|&&place| matrix.is_zone(place)) {
            bail!(
                "`{}` is a zone, and plan chooses among regions; name only regions in --regions and \
                 --clients, or compare zones with `placements` and `network.matrix` in a profile",
                matrix.places[zone]
            );
        }
        let availabilities = match self.availability[..] {
            [] => Availabilities::default(),
            [Share(node), Share(zone), Share(region)] => Availabilities { node, zone, region },
            _ => bail!("--availability: give three, as in 99.9%,99.99%,99.99%"),
        };
        Ok(Criteria {
            clients,
            matrix,
            cloud: self.cloud,
            candidates: sorted_unique(candidates),
            required,
            sizes: sorted_unique(self.sizes.clone()),
            survive: self.survive,
            objective: self.objective,
            reads: self.reads.0,
            read_mode: self.read_mode,
            fsync: self.fsync.0,
            max_write: self.max_write.map(|limit| limit.0),
            availabilities,
        })
    }
}

fn sorted_unique(mut items: Vec<usize>) -> Vec<usize> {
    items.sort_unstable();
    items.dedup();
    items
}

fn regions(matrix: &Matrix, names: &[impl AsRef<str>]) -> anyhow::Result<Vec<usize>> {
    let mut regions = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        let region = matrix.find(name).map_err(|unknown| anyhow!(unknown))?;
        ensure!(!regions.contains(&region), "duplicate region `{name}`; keep one");
        regions.push(region);
    }
    Ok(regions)
}

/// Plain shares are weights, so 70 and 30 are the same as 7 and 3. Percentages must add up to 100.
fn clients(matrix: &Matrix, written: &[String]) -> anyhow::Result<Vec<(usize, f64)>> {
    ensure!(
        written.len() <= limits::CLIENT_SITES,
        "more than the limit of {} regions",
        limits::CLIENT_SITES
    );
    let (names, shares): (Vec<_>, Vec<_>) = written
        .iter()
        .map(|client| client.split_once('=').map_or((&**client, None), |(n, s)| (n, Some(s))))
        .unzip();
    let uniform = shares.iter().all(|share| share.is_some() == shares[0].is_some());
    ensure!(uniform, "give every region a share, or none");
    let weight = |share: &Option<&str>| {
        let number =
            share.map_or(Ok(1.0), |share| share.trim().trim_end_matches('%').trim().parse::<f64>());
        number.ok().filter(|weight| (1e-3..=1e9).contains(weight)).with_context(|| {
            format!(
                "`{}` is not a share; write a number above 0, as in us-east-1=70",
                share.unwrap_or_default()
            )
        })
    };
    let weights: Vec<_> = shares.iter().map(weight).collect::<Result<_, _>>()?;
    let total: f64 = weights.iter().sum();
    let percentages = shares.iter().flatten().any(|share| share.contains('%'));
    let whole = if percentages { 100.0 } else { total };
    let shares = divide(weights.iter().map(|weight| Some(Share(weight / whole))))?;
    Ok(regions(matrix, &names)?.into_iter().zip(shares).collect())
}
