//! Reading a result folder back. It may have come from anyone, so nothing outside it is read.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{
    CellFiles, CellSummary, EVENTS, Engine, FAILOVER_HLOG, FORMAT, HISTORY, LATENCY_HLOG, Measured,
    PROFILE, RunInfo, SUMMARY_JSON, Summary, TIMELINE, format_1, hlog,
};
use crate::exit::Error;

/// A result folder, without its histories and logs.
#[derive(Debug)]
pub struct Run {
    pub path: PathBuf,
    /// The format on disk. `summary` has been migrated to the current one.
    pub stored_format: u64,
    pub summary: Summary,
    /// The text of `profile.yaml`.
    pub profile: String,
    /// In the order of the summary's cells.
    pub cells: Vec<CellFiles>,
}

impl Run {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let context = || format!("cannot read {} as a result folder", path.display());
        Self::read(path).with_context(context).map_err(Error::bad_input)
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let root = Root(path.canonicalize()?);
        ensure!(root.0.is_dir(), "it is a file: name the folder that holds {SUMMARY_JSON}");
        let (mut summary, stored_format) = root.required(Path::new(SUMMARY_JSON), parse_summary)?;
        let profile = root.required(Path::new(PROFILE), |text| Ok(str::from_utf8(text)?.into()))?;
        let is_live = summary.run.as_ref().is_some_and(|run| run.engine != Engine::Sim);
        let open = |cell: &mut CellSummary| {
            let files = root.cell(cell)?;
            if stored_format == 1 {
                format_1::update(cell, &files, root.logs(cell), is_live);
            }
            Ok(files)
        };
        let cells = summary.cells.par_iter_mut().map(open).collect::<anyhow::Result<_>>()?;
        Ok(Self { path: path.to_owned(), stored_format, summary, profile, cells })
    }
}

fn parse_summary(json: &[u8]) -> anyhow::Result<(Summary, u64)> {
    let mut json: Value = serde_json::from_slice(json)?;
    let format = json["format"].as_u64().context("it has no format number")?;
    ensure!(
        format <= u64::from(FORMAT),
        "it is in format {format}, and this quorumbox reads only up to {FORMAT}: use a newer one"
    );
    if format == 1 {
        format_1::add_fields(&mut json);
    }
    let summary: Summary = serde_path_to_error::deserialize(&json)?;
    // A damaged flattened part deserializes as `None`, so parse it separately to get the error.
    RunInfo::deserialize(&json)?;
    for (index, cell) in summary.cells.iter().enumerate() {
        if cell.measured.is_none() {
            serde_path_to_error::deserialize::<_, Measured>(&json["cells"][index])
                .with_context(|| format!("cells[{index}]"))?;
        }
    }
    Ok((summary, format))
}

/// A folder's canonical path.
struct Root(PathBuf);

type Parser<T> = fn(&[u8]) -> anyhow::Result<T>;

impl Root {
    fn cell(&self, cell: &CellSummary) -> anyhow::Result<CellFiles> {
        let dir = Path::new(&cell.name.dir);
        let [Component::Normal(_)] = dir.components().collect::<Vec<_>>()[..] else {
            bail!("a cell's dir, {:?}, is not the name of a folder in it", cell.name.dir);
        };
        let mut distributions = self.required(&dir.join(LATENCY_HLOG), hlog::read)?;
        if cell.measured.as_ref().is_some_and(|measured| measured.failover.is_some()) {
            distributions.extend(self.required(&dir.join(FAILOVER_HLOG), hlog::read)?);
        }
        let timeline =
            self.optional(&dir.join(TIMELINE), |json| Ok(serde_json::from_slice(json)?))?;
        Ok(CellFiles { distributions, timeline })
    }

    fn logs(&self, cell: &CellSummary) -> Option<format_1::Logs> {
        let read = |file| self.bytes(&Path::new(&cell.name.dir).join(file)).ok()?;
        Some(format_1::Logs { history: read(HISTORY)?, events: read(EVENTS)? })
    }

    fn required<T>(&self, file: &Path, parse: Parser<T>) -> anyhow::Result<T> {
        self.optional(file, parse)?.with_context(|| format!("{file:?} is missing"))
    }

    fn optional<T>(&self, file: &Path, parse: Parser<T>) -> anyhow::Result<Option<T>> {
        self.bytes(file)?
            .map(|bytes| parse(&bytes))
            .transpose()
            .with_context(|| format!("{file:?}"))
    }

    fn bytes(&self, file: &Path) -> anyhow::Result<Option<Vec<u8>>> {
        let path = self.0.join(file);
        if !path.try_exists()? {
            return Ok(None);
        }
        let path = path.canonicalize()?;
        ensure!(path.starts_with(&self.0) && path.is_file(), "{file:?} is not a file inside it");
        fs::read(path).map(Some).with_context(|| format!("{file:?}"))
    }
}
