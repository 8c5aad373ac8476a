//! For each cell with faults: what it is meant to show, what happened, and the timeline.

use quorumbox_model::results::{Measure, Statistic};

use super::{Block, chart, table};
use crate::chart::{Plot, TimelinePlot};
use crate::dataset::{Dataset, place_of};
use crate::entry::Entry;
use crate::findings::faults;
use crate::table::{Builder, Table};
use crate::text::{self, time};
use crate::wording::Wording;

const MAX_TIMELINES: usize = 40;

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (index, entry) in data.entries.iter().filter(|entry| entry.eventful()).enumerate() {
        if index == MAX_TIMELINES {
            blocks
                .push(Block::Text(format!("Only the first {MAX_TIMELINES} timelines are drawn.")));
        }
        if data.entries.len() > 1 {
            blocks.push(Block::Heading(entry.marked_label()));
        }
        blocks.extend(entry.cell.name.note.clone().map(Block::Text));
        let incident = faults::incident(entry).filter(|_| entry.trusted());
        blocks.extend(incident.map(|it| Block::Text(Wording(data).incident(&it))));
        blocks.extend(timeline(data, entry).filter(|_| index < MAX_TIMELINES));
        let caption = "Before, during and after each fault, in ms, by when operations were due";
        blocks.extend(table(caption, periods(entry)));
    }
    blocks
}

fn timeline(data: &Dataset, entry: &Entry) -> Option<Block> {
    let (timeline, measured) = (entry.files?.timeline.clone()?, entry.measured()?);

    let place = |node: &str| place_of(entry.cell, node).unwrap_or_default().to_owned();
    let plot = TimelinePlot {
        places: timeline.nodes.iter().map(|node| place(&node.node)).collect(),
        timeline,
        duration_ms: measured.recorded_ms,
        faults: measured.faults.clone(),
    };
    let whose = if data.entries.len() > 1 || !entry.trusted() {
        format!("{}: ", entry.marked_label())
    } else {
        String::new()
    };
    let title = whose + &Wording(data).worst(entry.number, faults::worst(entry).as_ref());
    let caption = "Operations are drawn where they ended. Shading marks the faults.";
    Some(chart("timeline", &[entry], title, caption, Plot::Timeline(plot)))
}

fn periods(entry: &Entry) -> Table {
    let sites = entry.faults().iter().flat_map(|it| it.clients.iter().map(move |site| (it, site)));
    let rows = sites.flat_map(|(fault, site)| {
        let periods = [("before", &site.before), ("during", &site.during), ("after", &site.after)];
        periods.into_iter().filter_map(move |(name, it)| Some((fault, site, name, it.as_ref()?)))
    });
    let several = entry.faults().len() > 1;
    let mut table = Builder::new(rows)
        .key("fault", |(it, ..)| {
            if several { format!("{} at {}", it.what, time(it.start_ms)) } else { String::new() }
        })
        .key("clients at", |(_, site, ..)| site.place.clone())
        .key("period", |(_, _, name, _)| (*name).to_owned())
        .words("effect", |(fault, site, name, _)| {
            let is_judged = *name == if fault.heals() { "during" } else { "after" };
            is_judged.then(|| site.effect.to_string())
        });
    for of in Measure::OPERATIONS {
        let (name, statistics) = (of.name(), [Statistic::P50, Statistic::P99, Statistic::Max]);
        table = table
            .figure(&format!("{name}s\nsucceeded"), |row| {
                Some(text::whole(row.3.latency(of)?.count as f64))
            })
            .latency(&format!("{name}\n"), &statistics, |row| Some((entry, row.3.latency(of)?)));
    }
    table
        .figure("longest\noutage", |(.., period)| {
            entry.longest_outage_ms().and(period.write.as_ref())?;
            Some(text::ms(period.longest_outage_ms))
        })
        .build()
}
