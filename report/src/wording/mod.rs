//! Puts conclusions into words. Nothing here decides anything.

mod faults;
mod latency;

use quorumbox_model::results::{
    Bottleneck, Capacity, Measure, NeedlessElections, Quorums, Statistic,
};

pub(crate) use self::latency::{relation, statistic_name};
use super::conclusion::{Conclusion, Deviation};
use super::dataset::Dataset;
use super::entry::Entry;
use super::text::{self, percent, time};

/// Up to this many violations are explained one by one.
const MAX_EXPLAINED: usize = 5;
/// The smallest time that does not print as 0.
const FINEST_MS: f64 = 0.01;

/// Writes sentences, using the dataset's names for its cells.
#[derive(Clone, Copy)]
pub(crate) struct Wording<'a>(pub(crate) &'a Dataset<'a>);

impl<'a> Wording<'a> {
    pub(crate) fn all(self, conclusions: &[Conclusion]) -> Vec<String> {
        let each = |conclusion: &Conclusion| match conclusion {
            Conclusion::NotLinearizable { cells } if cells.len() <= MAX_EXPLAINED => {
                cells.iter().map(|&cell| self.violation(cell)).collect()
            }
            _ => vec![self.sentence(conclusion)],
        };
        conclusions.iter().flat_map(each).collect()
    }

    fn sentence(self, conclusion: &Conclusion) -> String {
        use Conclusion::*;
        match conclusion {
            Overloaded { cells, rate, capacity } => {
                self.about(cells, &overloaded(*rate, capacity, self.entry(cells[0]).simulated()))
            }
            Lagging { cells, capacity } => self.about(cells, &lagging(capacity)),
            Survivors { writing, halted } => faults::survivors(writing, halted),
            Incident(incident) => self.about(&[incident.cell], &self.incident(incident)),
            Incidents { cells, outage_ms, halted } => faults::summed(cells, *outage_ms, halted),
            QuorumArithmetic { cell } => self.quorum_arithmetic(*cell),
            QuorumTrade { cell, tail, stale_share } => {
                self.quorum_trade(*cell, *tail, *stale_share)
            }
            Throughput { per_second } => {
                let each =
                    |&(cell, rate)| format!("{} with {}", text::whole(rate), self.label(cell));
                let rates = text::list(per_second.iter().map(each));
                format!("Operations a second in the closed loop: {rates}.")
            }
            Single { basis, of, score, waits } => self.single(*basis, *of, score, *waits),
            Sites { cell, of, basis, sites } => self.sites(*cell, *of, *basis, sites),
            Sizes { group, basis, writes } => within(group, &self.sizes(*basis, writes)),
            EvenSize(even) => within(&even.group, &self.even_size(even)),
            NoTolerance { group, cell } => {
                let words = "tolerates no failure at all: every write needs every node.";
                within(group, &format!("{} {words}", self.size(*cell)))
            }
            Tie { group, cells, most_tolerant } => within(group, &self.tie(cells, *most_tolerant)),
            Ranking(ranking) => self.ranking(ranking),
            RegionTolerant { cell, fastest, relation: how } => format!(
                "The fastest that survives the loss of any region is {}, which is {} {}.",
                self.label(*cell),
                relation(*how),
                self.label(*fastest)
            ),
            System { group, basis, own, base, relation } => {
                within(group, &self.system(*basis, own, base, *relation))
            }
            Failover { outage, slowest_site } => self.failover(outage, slowest_site.as_deref()),
            CutOff { cells, sites } => {
                let sites = text::list(sites);
                let words = format!(
                    "Failover leaves out the clients at {sites} where the trial's fault cuts them off."
                );
                self.about(cells, &words)
            }
            SplitVotes { cell, share } => {
                self.about(&[*cell], &format!("Votes split in {} of the trials.", percent(*share)))
            }
            Unrecovered { trials } => self.unrecovered(trials),
            Needless { cell, seen } => self.about(&[*cell], &needless(seen)),
            NoNeedless { cells, per_hour_at_most } => self.no_needless(cells, *per_hour_at_most),
            Failures { shares } => self.failures(shares),
            Overhead { cells, excess_ms } => self.overhead(cells, *excess_ms),
            Agreement { within, matched, of, furthest } => format!(
                "{matched} of {of} published figures are matched within {}. The furthest is {}.",
                percent(*within),
                self.deviation(furthest)
            ),
            Spread { cell, repeats, ms } => format!(
                "Between {repeats} repeats, the median write moved by at most {} ({}).",
                time(*ms),
                self.label(*cell)
            ),
            &Anomalies { cell, lost_writes, stale_reads } => {
                self.about(&[cell], &anomalies(lost_writes, stale_reads))
            }
            AllLinearizable => "Every history is linearizable.".to_owned(),
            NotLinearizable { cells } => {
                format!("Not linearizable, and not promised to be: {}.", self.names(cells))
            }
            &Expectations { met, missed, undecided, not_judged } => {
                expectations([met, missed, undecided, not_judged])
            }
        }
    }

    fn entry(self, cell: usize) -> &'a Entry<'a> {
        &self.0.entries[cell]
    }

    fn label(self, cell: usize) -> &'a str {
        &self.entry(cell).label
    }

    fn size(self, cell: usize) -> String {
        format!("N={}", self.entry(cell).cell.size)
    }

    fn names(self, cells: &[usize]) -> String {
        self.0.name_of(&cells.iter().map(|&cell| self.entry(cell)).collect::<Vec<_>>())
    }

    /// Prefixes a sentence with the cells' names, unless it is about every cell.
    fn about(self, cells: &[usize], sentence: &str) -> String {
        let are_all = cells.len() == self.0.entries.len();
        within(&if are_all { String::new() } else { self.names(cells) }, sentence)
    }

    fn quorums(self, cell: usize) -> &'a Quorums {
        self.entry(cell).cell.quorums.as_ref().expect("the cell has W and R")
    }

    fn with_quorums(self, cell: usize, parts: &[String]) -> String {
        let Quorums { w, r, replicas, .. } = self.quorums(cell);
        self.about(&[cell], &format!("With W={w} and R={r} of {replicas}, {}.", parts.join("; ")))
    }

    fn quorum_arithmetic(self, cell: usize) -> String {
        let quorums = self.quorums(cell);
        let overlap = match quorums.overlap {
            0 => "a read can miss an acknowledged write".to_owned(),
            shared => format!("a read and a write share {}", text::count(shared as u64, "replica")),
        };
        let writes = text::count(quorums.writes_survive_nodes as u64, "failure");
        let tolerance = format!("writes tolerate {writes}, reads {}", quorums.reads_survive_nodes);
        self.with_quorums(cell, &[overlap, tolerance])
    }

    fn quorum_trade(self, cell: usize, tail: Option<Statistic>, stale: Option<f64>) -> String {
        let entry = self.entry(cell);
        let failed = |of| {
            entry.latency(of)?;
            Some(entry.failed_share(of).map_or("none".to_owned(), percent))
        };
        let took = tail.and_then(|statistic| {
            let figure = entry.marked(entry.latency(Measure::Write)?, statistic)?;
            let predicted = statistic.of(entry.predicted(Measure::Write)?);
            let aside =
                predicted.map_or(String::new(), |ms| format!(" (predicted {})", text::ms(ms)));
            Some(format!("writes took {figure} ms at {}{aside}", statistic.name()))
        });
        let writes = failed(Measure::Write).map(|failed| match took {
            Some(took) => format!("{took} and {failed} failed"),
            None => format!("of the writes, {failed} failed"),
        });
        let reads = entry
            .failed_share(Measure::Read)
            .map(|share| format!("{} of reads failed", percent(share)));
        let stale = stale.map(|share| match share {
            0.0 => "no read was stale".to_owned(),
            _ => format!("{} of the reads that succeeded were stale", percent(share)),
        });
        let lost = entry.measured().map(|it| it.lost_writes).filter(|&lost| lost > 0);
        let lost =
            lost.map(|lost| format!("the store lost {}", text::count(lost, "acknowledged write")));
        let parts: Vec<_> = [writes, reads, stale, lost].into_iter().flatten().collect();
        let nothing = ["no operation was due".to_owned()];
        self.with_quorums(cell, if parts.is_empty() { &nothing } else { &parts })
    }

    fn unrecovered(self, trials: &[(usize, u64, u64)]) -> String {
        let each =
            |&(cell, stuck, all)| format!("{stuck} of {all} trials with {}", self.label(cell));
        format!("Writes had not recovered at the end of {}.", text::list(trials.iter().map(each)))
    }

    fn no_needless(self, cells: &[usize], per_hour_at_most: f64) -> String {
        let are_all = cells.len() == self.0.entries.len();
        format!(
            "No needless election was seen with {}, but a run of this length shows only that there \
             are fewer than {} an hour.",
            if are_all { "any cell".to_owned() } else { self.names(cells) },
            text::whole(per_hour_at_most.ceil())
        )
    }

    fn failures(self, shares: &[(usize, Measure, f64)]) -> String {
        let each = |&(cell, of, share): &(_, Measure, _)| {
            format!("{} of {}s with {}", percent(share), of.name(), self.label(cell))
        };
        format!("With no fault in force, these failed: {}.", text::list(shares.iter().map(each)))
    }

    fn overhead(self, cells: &[usize], [least, greatest]: [f64; 2]) -> String {
        // Where delays vary, the first few of many copies can beat the ideal's medians.
        let distance = if least >= FINEST_MS {
            format!("{} above", text::range([least, greatest], time))
        } else {
            format!("within {} of", time(greatest.max(-least).max(FINEST_MS)))
        };
        let system = &self.entry(cells[0]).cell.system;
        let of_system = self.0.entries.iter().filter(|entry| entry.cell.system == *system);
        let scope = match of_system.count() == cells.len() {
            true => format!("On {system}"),
            false => format!("With {}", self.names(cells)),
        };
        let several = cells.iter().any(|&cell| self.entry(cell).several_sites());
        let medians = if several { "each site's median write is" } else { "median writes are" };
        format!("{scope}, {medians} {distance} the ideal that distance and disks allow.")
    }

    fn deviation(self, Deviation { cell, field, share }: &Deviation) -> String {
        format!("{field} with {}, at {}", self.label(*cell), text::signed(percent(*share)))
    }

    fn violation(self, cell: usize) -> String {
        let measured = self.entry(cell).measured().expect("only a measured cell has a verdict");
        self.about(&[cell], &text::violation(measured))
    }
}

fn within(group: &str, sentence: &str) -> String {
    if group.is_empty() { sentence.to_owned() } else { format!("{group}: {sentence}") }
}

fn overloaded(rate: f64, capacity: &Capacity, is_simulated: bool) -> String {
    let cause = match capacity.bottleneck {
        Bottleneck::Servers if is_simulated => "unknown: arithmetic shows no limit".to_owned(),
        _ => bottleneck(&capacity.bottleneck),
    };
    let [rate, most] = [rate, capacity.per_second].map(text::rate);
    let carries =
        if most == rate { "just short of that".to_owned() } else { format!("about {most}") };
    format!(
        "Overloaded: the rate is {rate} a second, and the cluster carries {carries}. The \
         bottleneck is {cause}. A rate of {} would fit.",
        text::rate(capacity.suggested_rate)
    )
}

fn lagging(capacity: &Capacity) -> String {
    format!(
        "Until a node fails no operation waits for {}, but at this rate {} ever further behind. The bottleneck is {}. \
         A rate of {} would fit.",
        text::list(&capacity.lagging),
        if capacity.lagging.len() == 1 { "it falls" } else { "they fall" },
        bottleneck(&capacity.bottleneck),
        text::rate(capacity.suggested_rate)
    )
}

fn bottleneck(bottleneck: &Bottleneck) -> String {
    match bottleneck {
        Bottleneck::Tcp { from, to, rtt_ms, loss, bytes_per_second } => format!(
            "TCP on the lossy link from {from} to {to}, which carries about {} KB/s at a round \
             trip of {} and {} loss",
            text::rate(bytes_per_second / 1e3),
            time(*rtt_ms),
            percent(*loss)
        ),
        Bottleneck::Bandwidth { from, to, bits_per_second, needed_bits_per_second } => {
            let [has, needs] =
                [bits_per_second, needed_bits_per_second].map(|it| text::rate(it / 1e6));
            let needs = if needs == has { "a little more".to_owned() } else { needs };
            format!("the line from {from} to {to}, which has {has} Mbit/s and would need {needs}")
        }
        Bottleneck::Disk { node, sync_ms } => {
            format!("the disk of {node}, whose syncs take {}", time(*sync_ms))
        }
        Bottleneck::Replication { entries, round_trip_ms } => format!(
            "replication, which has room for {} {} in each round of {}",
            text::whole(*entries as f64),
            if *entries == 1 { "entry" } else { "entries" },
            time(*round_trip_ms)
        ),
        Bottleneck::Servers => {
            "the servers: the backlog grew where arithmetic shows no limit".to_owned()
        }
    }
}

fn anomalies(lost_writes: u64, stale_reads: u64) -> String {
    let lost =
        format!("the read-back found {} lost", text::count(lost_writes, "acknowledged write"));
    let stale = format!("clients saw {}", text::count(stale_reads, "stale read"));
    let parts = [(lost_writes > 0).then_some(lost), (stale_reads > 0).then_some(stale)];
    format!("{}.", text::capitalized(&text::list(parts.into_iter().flatten())))
}

fn needless(seen: &NeedlessElections) -> String {
    format!(
        "{} in {} while no fault was active: {} an hour, and at most {} with 95% confidence.",
        text::count(seen.count, "needless election"),
        time(seen.observed_ms),
        text::whole(seen.per_hour),
        text::whole(seen.per_hour_at_most.ceil())
    )
}

fn expectations(counts: [usize; 4]) -> String {
    let outcomes = ["met", "missed", "inconclusive", "awaiting a trusted measurement"];
    let described = counts.into_iter().zip(outcomes).filter(|(count, _)| *count > 0);
    format!("Expectations: {}.", text::list(described.map(|(count, how)| format!("{count} {how}"))))
}
