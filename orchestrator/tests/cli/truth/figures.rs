//! The figures of `summary.json` against the history.

use anyhow::{Context, Result, ensure};
use quorumbox_model::results::{Latency, Measure};

use super::history::{Cell, NEVER, Times, near};

pub(super) fn check(cell: &Cell) -> Result<()> {
    latency(cell.measured.write.as_ref(), &cell.recorded(Measure::Write, None))?;
    latency(cell.measured.read.as_ref(), &cell.recorded(Measure::Read, None))?;
    let mut worst = 0.0;
    for (position, client) in cell.summary.clients.iter().enumerate() {
        site(cell, position).with_context(|| format!("the clients at {}", client.place))?;
        worst = client.measured.as_ref().unwrap().longest_outage_ms.max(worst);
    }
    ensure!(cell.measured.longest_outage_ms == worst);
    let last = if cell.measured.faults.is_empty() { cell.end } else { NEVER };
    let elections = cell.elections([0.0, cell.end])..=cell.elections([0.0, last]);
    ensure!(elections.contains(&(cell.measured.new_leaders as usize)));
    ensure!(near(cell.measured.recorded_ms, cell.end));
    let Some(failover) = &cell.measured.failover else { return Ok(()) };
    ensure!(failover.trials == cell.trials().len() as u64);
    for site in &failover.clients {
        latency(Some(&site.outage), &outages(cell, Some(&site.place)))
            .context(site.place.clone())?;
    }
    for (position, site) in cell.summary.clients.iter().enumerate() {
        let writes = cell.ops.iter().any(|op| op.cluster > 0 && op.site == position && !op.is_read);
        let is_timed = failover.clients.iter().any(|timed| timed.place == site.place);
        ensure!(writes == (is_timed != failover.cut_off.contains(&site.place)), "{}", site.place);
    }
    latency(Some(&failover.outage).filter(|it| it.total() > 0), &outages(cell, None))
}

fn latency(stated: Option<&Latency>, times: &Times) -> Result<()> {
    let Some(stated) = stated else {
        ensure!(times.0.is_empty());
        return Ok(());
    };
    ensure!(
        stated.total() == times.0.len() as u64 && near(stated.error_share(), times.failed_share())
    );
    let percentiles =
        [(stated.p50_ms, 50.0, 20), (stated.p99_ms, 99.0, 1000), (stated.max_ms, 100.0, 1)];
    for (figure, percentile, needed) in percentiles {
        let truth = if times.0.len() < needed { NEVER } else { times.at(percentile) };
        ensure!(near(figure.unwrap_or(NEVER), truth), "p{percentile} is {truth}, not {figure:?}");
    }
    ensure!(stated.mean_ms.is_none_or(|mean| near(mean, times.mean())));
    Ok(())
}

fn site(cell: &Cell, site: usize) -> Result<()> {
    let client = &cell.summary.clients[site];
    let (stated, writes) =
        (client.measured.as_ref().unwrap(), cell.recorded(Measure::Write, Some(site)));
    latency(stated.write.as_ref(), &writes)?;
    latency(stated.read.as_ref(), &cell.recorded(Measure::Read, Some(site)))?;
    if client.write_share == Some(0.0) {
        let mut own = cell.ops.iter().filter(|op| op.site == site);
        ensure!(own.all(|op| op.is_read), "a site that only reads has written");
    }

    let outage = stated.longest_outage_ms;
    let silences = cell.silences(Measure::Write, site);
    let least = silences.iter().map(|[from, to]| to - from).fold(0.0, f64::max);
    ensure!(outage >= least - 1e-3, "a write was overdue for {least}, and the outage is {outage}");
    let mut answers = cell.answers(Measure::Write, site);
    answers.retain(|&at| at > 0.0);
    let moments = [vec![0.0], answers, vec![cell.end]].concat();
    let gap = moments.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    ensure!(outage <= gap + 1e-3, "no gap between acknowledgements is as long as {outage}");
    let all = Times::of(&cell.due(Measure::Write, Some(site), [-NEVER, cell.horizon]));
    let most = if all.0.is_empty() {
        0.0
    } else {
        all.at(100.0) - all.at(0.0).min(2.0 * client.ideal_ms.unwrap())
    };
    ensure!(outage <= most + 1e-3, "no write was overdue for {outage}");
    Ok(())
}

/// Each trial's outage at one site, or at the worst of those that the trials time.
pub(super) fn outages(cell: &Cell, place: Option<&str>) -> Times {
    let timed = &cell.measured.failover.as_ref().unwrap().clients;
    let places = timed
        .iter()
        .map(|site| site.place.as_str())
        .filter(|it| place.is_none_or(|place| place == *it));
    let sites: Vec<_> = places
        .map(|it| cell.summary.clients.iter().position(|site| site.place == it).unwrap())
        .collect();
    Times::new(cell.trials().into_iter().filter_map(|(cluster, began, healed)| {
        let at = |&site: &usize| {
            let own =
                cell.ops.iter().filter(|op| op.cluster == cluster && op.site == site && op.ok);
            let served = own.filter(|op| !op.is_read && op.due > began && op.end <= healed);
            served.map(|op| op.end - began).fold(NEVER, f64::min)
        };
        sites.iter().map(at).reduce(f64::max)
    }))
}
