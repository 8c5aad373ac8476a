//! Why writes take as long as they do: the copies in order of arrival, and the round trips.

use indexmap::IndexSet;
use quorumbox_model::results::{DurableCopy, LinkSummary};

use super::{Block, chart, row_charts, table};
use crate::chart::*;
use crate::dataset::{Dataset, place_of};
use crate::entry::Entry;
use crate::table::{Builder, Table};
use crate::text::{self, time};
use crate::{conditions, group_by};

/// With more copies than this in all, each cell gets one row of dots and not a bar for each.
const MAX_BARS: usize = 30;
const MAX_MAPS: usize = 3;

pub(super) fn blocks(data: &Dataset) -> Vec<Block> {
    let alike = group_by(data.entries.iter().filter(|it| it.awaited().is_some()).map(|entry| {
        let copies =
            entry.cell.copies.iter().map(|it| (&it.node, &it.place, it.arrival_ms().to_bits()));
        ((entry.copies_awaited(), copies.collect::<Vec<_>>()), entry)
    }));
    let name = |cells: &[&Entry]| match cells.len() {
        count if count == data.entries.len() && count > 1 => "Every cell".to_owned(),
        _ => data.name_of(cells),
    };
    let layouts: Vec<_> = alike.values().map(|cells| (name(cells), cells[0])).collect();
    let mut blocks = row_charts(&layouts, copies);
    let caption = "The copy that completes a write, and what each cell survives";
    blocks.extend(table(caption, awaited(data)));
    blocks.extend(conditions::availabilities(data).into_iter().map(Block::Text));
    for entry in with_distinct_links(data) {
        blocks.push(map(data, entry));
        blocks.extend(table(&format!("Round trips of {}, in ms", entry.label), links(entry)));
    }
    blocks
}

fn colour(entry: &Entry, index: usize) -> Colour {
    match (index + 1).cmp(&entry.copies_awaited()) {
        std::cmp::Ordering::Less => BLUE,
        std::cmp::Ordering::Equal => VERMILION,
        std::cmp::Ordering::Greater => GREY,
    }
}

fn copies(layouts: &[(String, &Entry)]) -> Block {
    let detailed =
        layouts.iter().map(|(_, entry)| entry.cell.copies.len()).sum::<usize>() <= MAX_BARS;
    let rows = if detailed {
        layouts.iter().flat_map(bars).collect()
    } else {
        layouts.iter().map(dots).collect()
    };
    let awaited = layouts.iter().filter_map(|(_, entry)| entry.awaited());
    let places: IndexSet<_> = layouts.iter().map(|(_, entry)| entry.awaited_place()).collect();
    let after = text::span(awaited.map(DurableCopy::arrival_ms), time);
    let title = match places.first() {
        _ if layouts.iter().all(|(_, entry)| entry.awaits_no_replica()) => {
            format!("A write waits {after}, and for no replica")
        }
        Some(Some(place)) if places.len() == 1 => {
            format!("A write waits {after} for a copy in {place}")
        }
        _ => format!("A write waits {after}, for the last copy of its quorum"),
    };
    let keys = [
        (BLUE, Symbol::Dot, "arrives sooner"),
        (VERMILION, Symbol::Diamond, "completes the quorum"),
        (GREY, Symbol::Ring, "not waited for"),
    ];
    let legend = keys.map(|(colour, symbol, name)| {
        let swatch = if detailed { Swatch::Block(colour) } else { Swatch::Symbol(symbol, colour) };
        (swatch, name.to_owned())
    });
    let axis = Axis::new("round trip plus sync (ms)", Scale::FromZero);
    // A server may count a copy that has not been synced.
    let is_durable = |entry: &Entry| entry.cell.plain_majority || entry.cell.quorums.is_some();
    let event = match layouts.iter().all(|(_, entry)| is_durable(entry)) {
        true => "is known to be durable",
        false => "could count toward a write, after any syncs that it waits for",
    };
    let caption = format!(
        "When each copy {event}, by the profile's median delays, as seen from the leader or coordinator."
    );
    chart("quorum", &[], title, &caption, Plot::Rows(Rows { axis, legend: legend.into(), rows }))
}

fn bars((name, entry): &(String, &Entry)) -> Vec<Row> {
    let heading =
        format!("{name}: waits for {} of {}", entry.copies_awaited(), entry.cell.copies.len());
    let row = |(index, copy): (usize, &DurableCopy)| {
        let leads = entry.cell.leader.as_ref() == Some(&copy.node);
        let role = if index + 1 == entry.copies_awaited() {
            " · awaited"
        } else if leads {
            " · leader"
        } else {
            ""
        };
        Row {
            heading: (index == 0).then(|| heading.clone()),
            name: format!("{} {}", copy.node, copy.place),
            marks: vec![Mark::Bar([0.0, copy.arrival_ms()], colour(entry, index))],
            note: format!("{}{role}", time(copy.arrival_ms())),
        }
    };
    entry.cell.copies.iter().enumerate().map(row).collect()
}

fn dots((name, entry): &(String, &Entry)) -> Row {
    let dot = |(index, copy): (usize, &DurableCopy)| {
        let symbol = if index < entry.copies_awaited() { Symbol::Dot } else { Symbol::Ring };
        Mark::Symbol(copy.arrival_ms(), symbol, colour(entry, index))
    };
    let others = entry
        .cell
        .copies
        .iter()
        .enumerate()
        .filter(|(index, _)| index + 1 != entry.copies_awaited());
    let awaited = entry.awaited().expect("the cells were chosen for having one");
    let last = Mark::Symbol(awaited.arrival_ms(), Symbol::Diamond, VERMILION);
    let note = format!("{} · {} {}", time(awaited.arrival_ms()), awaited.node, awaited.place);
    Row { heading: None, name: name.clone(), marks: others.map(dot).chain([last]).collect(), note }
}

fn awaited(data: &Dataset) -> Table {
    Builder::of_cells(data, &data.entries)
        .words("waits for", |entry| entry.awaited_name())
        .figure("round trip\nms", |entry| Some(text::ms(entry.awaited()?.rtt_ms)))
        .figure("sync\nms", |entry| Some(text::ms(entry.awaited()?.sync_ms)))
        .words("survives\nloss of", |entry| entry.survival())
        .words("but not of", |entry| {
            Some(text::list(text::fatal(entry.survives()?))).filter(|list| !list.is_empty())
        })
        .figure("available\nfor writes", |entry| Some(entry.availability()))
        .build()
}

/// The cells to draw round trips for: those with the most links first, skipping any that adds no
/// new link.
fn with_distinct_links<'a>(data: &'a Dataset) -> Vec<&'a Entry<'a>> {
    let mut cells: Vec<_> = data.entries.iter().collect();
    cells.sort_by_key(|entry| (!entry.trusted(), std::cmp::Reverse(entry.cell.links.len())));
    let (mut shown, mut chosen) = (IndexSet::new(), Vec::new());
    for entry in cells {
        let place = |host: &'a str| place_of(entry.cell, host).unwrap_or(host);
        let links = entry.cell.links.iter().filter(|link| link.configured_rtt_ms > 0.0);
        let between = links.map(|link| {
            let (from, to) = (place(&link.from), place(&link.to));
            (from.min(to), from.max(to), link.configured_rtt_ms.to_bits())
        });
        let known = shown.len();
        shown.extend(between);
        if shown.len() > known && chosen.len() < MAX_MAPS {
            chosen.push(entry);
        }
    }
    chosen
}

fn error(link: &LinkSummary) -> Option<f64> {
    Some(link.measured_rtt_ms? - link.configured_rtt_ms)
}

fn map(data: &Dataset, entry: &Entry) -> Block {
    let links = &entry.cell.links;
    let mut hosts: IndexSet<_> =
        links.iter().flat_map(|link| [link.from.as_str(), link.to.as_str()]).collect();
    // A client at a node would only repeat that node's row.
    let local = || links.iter().filter(|link| link.configured_rtt_ms == 0.0);
    let beside_a_node = |host: &str| local().any(|link| link.from == host || link.to == host);
    hosts.retain(|host| place_of(entry.cell, host).is_some() || !beside_a_node(host));
    let mut values = vec![vec![None; hosts.len()]; hosts.len()];
    for link in links {
        let ends = [&link.from, &link.to].map(|host| hosts.get_index_of(host.as_str()));
        let [Some(from), Some(to)] = ends else { continue };
        values[from][to] = Some(link.configured_rtt_ms);
        values[to][from] = Some(link.configured_rtt_ms);
    }
    let mut clients = 0;
    let names = hosts.iter().map(|&host| match place_of(entry.cell, host) {
        Some(place) => (host.to_owned(), place.to_owned()),
        None => {
            clients += 1;
            (format!("c{clients}"), host.to_owned())
        }
    });
    let plot = Plot::Matrix(Matrix { names: names.collect(), values });
    let apart = links.iter().map(|link| link.configured_rtt_ms).filter(|&ms| ms > 0.0);
    let title = format!("Round trips take {}", text::span(apart, time));
    let whose =
        if data.entries.len() > 1 { format!(" for {}", entry.label) } else { String::new() };
    let worst = links.iter().filter_map(error).map(f64::abs).reduce(f64::max);
    let measured = worst.map_or(String::new(), |ms| {
        format!(" Every measured median is within {} of it.", time(ms))
    });
    let caption = format!("Each pair's round trip in ms, as configured{whose}.{measured}");
    chart("round-trips", &[], title, &caption, plot)
}

fn links(entry: &Entry) -> Table {
    Builder::new(&entry.cell.links)
        .key("from", |link| link.from.clone())
        .key("to", |link| link.to.clone())
        .figure("configured", |link| Some(text::ms(link.configured_rtt_ms)))
        .figure("measured", |link| link.measured_rtt_ms.map(text::ms))
        .figure("difference", |link| error(link).map(|ms| text::signed(text::ms(ms))))
        .build()
}
