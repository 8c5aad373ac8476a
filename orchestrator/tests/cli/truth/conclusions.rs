//! Each kind of conclusion against the histories of its cells.

use anyhow::{Result, bail, ensure};
use quorumbox_model::results::{Expectation, Measure};
use quorumbox_report::Relation;
use quorumbox_report::conclusion::{Basis, Conclusion, EvenSize, LeftOut, Order, Ranking, Score};

use super::history::{Cell, NEVER, Times, near};
use super::{faults, figures};

const WRITE: Measure = Measure::Write;

pub(super) fn check(cells: &[Cell], conclusion: &Conclusion) -> Result<()> {
    use Conclusion::*;
    let all =
        |some: &[usize], test: &dyn Fn(&Cell) -> bool| some.iter().all(|&it| test(&cells[it]));
    match conclusion {
        Overloaded { cells: some, rate, capacity } => {
            ensure!(all(some, &|cell| cell.summary.overloaded
                && cell.summary.setup.rate == Some(*rate)));
            ensure!(capacity.suggested_rate <= capacity.per_second && capacity.per_second <= *rate);
        }
        Lagging { cells: some, .. } => ensure!(all(some, &|cell| !cell.summary.overloaded)),
        Survivors { writing, halted } => {
            let wrote = |cell: &Cell| {
                let mut faults = cell.measured.faults.iter().filter(|fault| fault.heals());
                faults.all(|it| {
                    cell.due(WRITE, None, [it.start_ms, it.end_ms]).iter().any(|op| op.ok)
                })
            };
            ensure!(writing.iter().all(|named| all(&named.cells, &wrote)));
            ensure!(
                halted.iter().all(|it| it.cells.iter().any(|&cell| faults::halted(&cells[cell])))
            );
        }
        Incident(incident) => faults::incident(&cells[incident.cell], incident)?,
        Incidents { halted, .. } => ensure!(all(halted, &faults::halted)),
        QuorumTrade { cell, stale_share, .. } => {
            let reads = cells[*cell]
                .due(Measure::Read, None, [0.0, cells[*cell].end])
                .iter()
                .filter(|op| op.ok)
                .count();
            let stale = stale_reads(&cells[*cell]) as f64;
            ensure!(*stale_share == (reads > 0).then(|| stale / reads as f64));
        }
        Single { basis, of, score: it, waits } => {
            score(cells, it, *of, *basis)?;
            ensure!(!waits || cells[it.cell].elections([0.0, cells[it.cell].end]) == 0);
        }
        Sites { cell, of, sites, .. } => {
            for site in 0..cells[*cell].summary.clients.len() {
                let (times, told) =
                    (cells[*cell].recorded(*of, Some(site)), sites.iter().find(|it| it.0 == site));
                ensure!(told.map_or(times.0.is_empty(), |it| {
                    it.1.is_none_or(|ms| near(ms, times.at(50.0)))
                }));
            }
        }
        Sizes { basis, writes, .. } => {
            writes.iter().try_for_each(|it| score(cells, it, WRITE, *basis))?
        }
        EvenSize(even) => even_size(cells, even)?,
        NoTolerance { cell, .. } => {
            ensure!(cells[*cell].summary.quorum == Some(cells[*cell].summary.size))
        }
        Tie { cells: some, .. } => {
            let is_alike = |basis| {
                some.iter().all(|&it| relates(cells, Relation::Alike, [it, some[0]], basis))
            };
            ensure!(is_alike(Basis::Median) || is_alike(Basis::Mean));
        }
        Ranking(it) => ranking(cells, it)?,
        RegionTolerant { cell, fastest, relation } => {
            let survives = |it: usize| cells[it].summary.survives.as_ref().unwrap().region;
            ensure!(survives(*cell) && !survives(*fastest));
            ensure!([Basis::Median, Basis::Mean].iter().any(|&it| relates(
                cells,
                *relation,
                [*cell, *fastest],
                it
            )));
        }
        System { basis, own, base, relation, .. } => {
            [own, base].iter().try_for_each(|it| score(cells, it, WRITE, *basis))?;
            ensure!(relation.is_none_or(|it| relates(cells, it, [own.cell, base.cell], *basis)));
        }
        _ => return check_the_rest(cells, conclusion),
    }
    Ok(())
}

fn check_the_rest(cells: &[Cell], conclusion: &Conclusion) -> Result<()> {
    use Conclusion::*;
    match conclusion {
        Failover { outage, slowest_site } => {
            score(cells, outage, Measure::Outage, Basis::Median)?;
            let cell = &cells[outage.cell];
            let median = |place: &str| figures::outages(cell, Some(place)).at(50.0);
            let sites = cell.measured.failover.iter().flat_map(|it| &it.clients);
            let slowest = sites.map(|site| median(&site.place)).fold(0.0, f64::max);
            ensure!(slowest_site.as_deref().is_none_or(|place| median(place) == slowest));
        }
        CutOff { cells: some, sites } => {
            some.iter().try_for_each(|&it| cut_off(&cells[it], sites))?
        }
        SplitVotes { cell, share } => ensure!(near(*share, split_share(&cells[*cell]))),
        Unrecovered { trials } => {
            for &(cell, stuck, all) in trials {
                let outages = figures::outages(&cells[cell], None);
                ensure!(
                    outages.0.len() as u64 == all
                        && near(outages.failed_share(), stuck as f64 / all as f64)
                );
            }
        }
        Needless { cell, seen } => {
            let (cell, count) = (&cells[*cell], seen.count as usize);
            let calm_until = cell.measured.faults.first().map_or(cell.end, |fault| fault.start_ms);
            ensure!(
                (cell.elections([0.0, calm_until])..=cell.elections([0.0, cell.end]))
                    .contains(&count)
            );
        }
        NoNeedless { cells: some, .. } => {
            ensure!(some.iter().all(|&it| cells[it].elections([0.0, cells[it].end]) == 0))
        }
        Failures { shares } => {
            ensure!(
                shares.iter().all(|&(it, of, share)| near(
                    share,
                    cells[it].recorded(of, None).failed_share()
                ))
            );
        }
        Overhead { cells: some, excess_ms: [least, greatest] } => {
            for cell in some.iter().map(|&it| &cells[it]) {
                for (site, client) in cell.summary.clients.iter().enumerate() {
                    let writes = cell.recorded(WRITE, Some(site));
                    let (excess, slack) =
                        (writes.at(50.0) - client.ideal_ms.unwrap(), 3e-4 * writes.at(50.0));
                    ensure!(
                        writes.0.is_empty() || (least - slack..=greatest + slack).contains(&excess)
                    );
                }
            }
        }
        &Anomalies { cell, lost_writes, stale_reads: stale } => {
            let cell = &cells[cell];
            ensure!(
                stale == stale_reads(cell) as u64 && !cell.summary.setup.guarantees_linearizability
            );
            ensure!(lost_writes == 0 || !cell.summary.setup.guarantees_durable_writes());
        }
        AllLinearizable => ensure!(cells.iter().all(|cell| stale_reads(cell) == 0)),
        NotLinearizable { cells: some } => {
            ensure!(some.iter().all(|&it| cells[it].summary.quorums.is_some()))
        }
        &Expectations { met, .. } => ensure!(met <= cells.iter().map(could_be_met).sum()),
        _ => bail!("no drawn profile gives this"),
    }
    Ok(())
}

fn times(cell: &Cell, of: Measure) -> Times {
    if of == Measure::Outage { figures::outages(cell, None) } else { cell.recorded(of, None) }
}

fn figure(times: &Times, basis: Basis) -> f64 {
    match basis {
        Basis::Mean if times.failed_share() == 1.0 => NEVER,
        Basis::Mean => times.mean(),
        Basis::Median | Basis::Ideal => times.at(50.0),
    }
}

fn score(cells: &[Cell], score: &Score, of: Measure, basis: Basis) -> Result<()> {
    let (cell, times) = (&cells[score.cell], times(&cells[score.cell], of));
    ensure!(score.is_overloaded() == (cell.summary.overloaded && of != Measure::Outage));
    ensure!(near(score.failed_share, times.failed_share()));
    let truth = if score.is_overloaded() { NEVER } else { figure(&times, basis) };
    ensure!(score.time.map_or(times.0.len() < 20, |time| near(time.ms, truth)), "it is {truth}");
    Ok(())
}

fn relates(cells: &[Cell], relation: Relation, pair: [usize; 2], basis: Basis) -> bool {
    let [own, other] = pair.map(|it| figure(&times(&cells[it], WRITE), basis));
    let is_sound = |it: &usize| {
        times(&cells[*it], WRITE).failed_share() <= 0.01 && !cells[*it].summary.overloaded
    };
    pair.iter().all(is_sound)
        && match relation {
            Relation::Differs { by_ms, from_ms } => {
                near(from_ms, other) && near(from_ms + by_ms, own)
            }
            Relation::Alike => own.max(other) < 1.101 * own.min(other),
            Relation::Unclear => true,
        }
}

fn ranking(cells: &[Cell], ranking: &Ranking) -> Result<()> {
    let Ranking { of, basis, healthy, order, failing, left_out } = ranking;
    for (position, cell) in cells.iter().enumerate() {
        let has_any = match of {
            Measure::Outage => cell.measured.failover.is_some(),
            _ => !times(cell, *of).0.is_empty(),
        };
        let places =
            healthy.iter().chain(failing).map(|it| it.cell).chain(left_out.iter().map(|it| it.0));
        ensure!(
            places.filter(|&it| it == position).count() == usize::from(has_any),
            "cell {position}"
        );
    }
    for &(cell, why) in left_out {
        let (cell, times) = (&cells[cell], times(&cells[cell], *of));
        match why {
            LeftOut::Faults => ensure!(!cell.measured.faults.is_empty()),
            LeftOut::TooFewSamples => ensure!(times.0.len() < 20 && times.failed_share() == 0.0),
            _ => bail!("no drawn cell is left out as {why:?}"),
        }
    }
    healthy.iter().chain(failing).try_for_each(|it| score(cells, it, *of, *basis))?;
    let fails = |it: &Score| it.is_overloaded() || it.still_out || it.failed_share > 0.01;
    ensure!(failing.iter().all(fails) && !healthy.iter().any(fails));
    ensure!(failing.is_sorted_by_key(|it| match &cells[it.cell].summary.capacity {
        Some(most) if it.is_overloaded() =>
            2.0 - most.per_second / cells[it.cell].summary.setup.rate.unwrap(),
        _ => it.failed_share - 1.0,
    }));
    let time = |cell: &usize| figure(&times(&cells[*cell], *of), *basis);
    let all = Times::new(healthy.iter().map(|it| time(&it.cell)));
    match order {
        Order::Alike => ensure!(all.0.is_empty() || all.at(100.0) < 1.101 * all.at(0.0)),
        Order::Unclear => {}
        Order::Apart { fastest, slowest, .. } => {
            ensure!(fastest.iter().any(|it| near(time(it), all.at(0.0))));
            ensure!(slowest.iter().any(|it| near(time(it), all.at(100.0))));
            ensure!(fastest.iter().all(|it| time(it) < 1.101 * all.at(0.0)));
        }
    }
    Ok(())
}

fn even_size(cells: &[Cell], stated: &EvenSize) -> Result<()> {
    let (even, odd) = (cells[stated.even].summary, cells[stated.odd].summary);
    ensure!(even.size == odd.size + 1 && even.quorum == odd.quorum.map(|it| it + 1));
    ensure!([even, odd].iter().all(|it| it.survives.as_ref().unwrap().nodes == stated.tolerated));
    let holds = |it| {
        [Basis::Median, Basis::Mean]
            .iter()
            .any(|&basis| relates(cells, it, [stated.even, stated.odd], basis))
    };
    ensure!(stated.relation.is_none_or(holds));
    let Some(any_order) = stated.any_order else { return Ok(()) };
    let is_largest = |it: &&Cell| {
        it.summary.size == any_order.places && it.summary.name.settings == even.name.settings
    };
    let largest = cells.iter().find(is_largest).unwrap().summary;
    let arrival = |leader: usize, node: usize| {
        let ends = [leader.min(node), leader.max(node)].map(|it| format!("n{}", it + 1));
        let link = largest.links.iter().find(|link| [&link.from, &link.to] == ends.each_ref());
        link.map_or(0.0, |link| link.configured_rtt_ms) + largest.copies[0].sync_ms
    };
    for (size, stated) in [(even.size, any_order.even_ms), (odd.size, any_order.odd_ms)] {
        let mut commits = Vec::new();
        for set in (0..1u32 << largest.size).filter(|set| set.count_ones() as usize == size) {
            let nodes = || (0..largest.size).filter(move |node| set >> node & 1 == 1);
            commits.extend(
                nodes().map(|leader| Times::new(nodes().map(|it| arrival(leader, it))).0[size / 2]),
            );
        }
        ensure!(near(stated, Times(commits).mean()));
    }
    Ok(())
}

/// In no trial did a write from any of these sites get through.
fn cut_off(cell: &Cell, places: &[String]) -> Result<()> {
    for (cluster, began, healed) in cell.trials() {
        let mut served = cell
            .ops
            .iter()
            .filter(|op| op.cluster == cluster && op.ok && op.due > began && op.end < healed);
        ensure!(!served.any(|op| places.contains(&cell.summary.clients[op.site].place)));
    }
    Ok(())
}

/// The share of trials in which a term began that gave no leader before the fault healed.
fn split_share(cell: &Cell) -> f64 {
    let is_split = |&&(cluster, began, healed): &&(u64, f64, f64)| {
        let roles = || {
            cell.events
                .iter()
                .filter(|it| it.cluster == cluster && it.is("role") && it.at <= healed)
        };
        let term = |event: &super::history::Event| event.line["term"].as_u64().unwrap();
        let old = roles().filter(|it| it.at <= began).map(term).max().unwrap();
        match roles().find(|it| it.is_election() && term(it) > old) {
            Some(won) => term(won) > old + 1,
            None => roles().any(|it| term(it) > old),
        }
    };
    let trials = cell.trials();
    trials.iter().filter(is_split).count() as f64 / trials.len() as f64
}

/// The recorded reads that missed a write which began after their value's had ended.
fn stale_reads(cell: &Cell) -> usize {
    let reads = cell.due(Measure::Read, None, [0.0, cell.end]);
    let writes = cell.due(WRITE, None, [-NEVER, NEVER]);
    let is_stale = |read: &&&super::history::Op| {
        let writes = || writes.iter().filter(|write| write.key == read.key);
        let source = writes().find(|write| write.value == read.value);
        let since = source.map_or(-NEVER, |write| if write.unknown { NEVER } else { write.end });
        read.ok && writes().any(|write| write.ok && write.due > since && write.end < read.due)
    };
    reads.iter().filter(is_stale).count()
}

/// How many of a cell's expectations its history does not contradict.
fn could_be_met(cell: &Cell) -> usize {
    let holds = |expectation: &&Expectation| match **expectation {
        Expectation::LongestOutage { at_most_ms } => {
            let sites = 0..cell.summary.clients.len();
            sites
                .flat_map(|site| cell.silences(WRITE, site))
                .all(|[from, to]| to - from <= at_most_ms + 1e-3)
        }
        Expectation::Errors { at_most } => {
            let both = [WRITE, Measure::Read].into_iter().flat_map(|of| cell.recorded(of, None).0);
            Times(both.collect()).failed_share() <= at_most
        }
        _ => false,
    };
    cell.summary.expectations.iter().filter(holds).count()
}
