//! How numbers, lists and users' text are written, the same in every form of the report.

use std::fmt::Display;

use quorumbox_checker::Verdict;
use quorumbox_model::results::{Availabilities, Latency, Measure, Measured, Promise, Survives};
use quorumbox_model::settings::Share;

/// What stands for a figure that exists, but that a server's recipe does not declare.
pub(crate) const UNKNOWN: &str = "unknown";

pub(crate) fn or_unknown<T>(figure: Option<T>, show: impl FnOnce(T) -> String) -> String {
    figure.map_or_else(|| UNKNOWN.to_owned(), show)
}

/// Milliseconds without their unit, to three or four figures.
pub fn ms(value: f64) -> String {
    match value.abs() {
        f64::INFINITY => if value > 0.0 { "∞" } else { "-∞" }.to_owned(),
        ..0.005 => "0.00".to_owned(),
        ..9.995 => format!("{value:.2}"),
        ..999.95 => format!("{value:.1}"),
        _ => whole(value),
    }
}

/// A time in milliseconds, with the unit that suits it.
pub fn time(ms: f64) -> String {
    if ms.is_infinite() {
        return self::ms(ms);
    }
    let (value, unit) = if ms.abs() < 999.5 { (ms, "ms") } else { (ms / 1e3, "s") };
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{} {unit}", trimmed(value, decimals))
}

/// A time with every digit that it has, as a limit needs.
pub fn exact_time(ms: f64) -> String {
    if ms < 1e3 { format!("{} ms", trimmed(ms, 6)) } else { format!("{} s", trimmed(ms / 1e3, 9)) }
}

/// A value with the fewest decimals, at least `least`, that keep it on the same side of `limit`.
pub(crate) fn against_limit(value: f64, limit: f64, least: usize) -> String {
    let truthful = |text: &String| {
        text.parse().is_ok_and(|shown: f64| shown.partial_cmp(&limit) == value.partial_cmp(&limit))
    };
    let mut choices = (least..9).map(|decimals| trimmed(value, decimals));
    choices.find(truthful).unwrap_or_else(|| trimmed(value, 9))
}

/// To at most this many decimals.
pub(crate) fn trimmed(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    let text = if decimals == 0 { &text } else { text.trim_end_matches('0').trim_end_matches('.') };
    if text == "-0" { "0" } else { text }.to_owned()
}

/// Rounded, with commas between thousands.
pub fn whole(value: f64) -> String {
    let sign = if value <= -0.5 { "-" } else { "" };
    format!("{sign}{}", indicatif::HumanCount(value.abs().round() as u64))
}

/// A rate, whole unless it is small.
pub(crate) fn rate(value: f64) -> String {
    match value {
        ..1.0 => trimmed(value, 3),
        ..100.0 => trimmed(value, 1),
        _ => whole(value),
    }
}

pub(crate) fn capitalized(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A share, which reads as 0% or 100% only if it is.
pub fn percent(share: f64) -> String {
    let from_an_end = share.abs().min((1.0 - share).abs()) * 100.0;
    let decimals = if from_an_end > 0.0 { 1.0 - from_an_end.log10().floor() } else { 0.0 };
    format!("{}%", trimmed(share * 100.0, decimals.clamp(0.0, 10.0) as usize))
}

/// No model of failures is good for more than six nines.
pub(crate) fn availability(share: f64) -> String {
    if share > 0.999_999 && share < 1.0 { ">99.9999%".to_owned() } else { percent(share) }
}

/// The assumptions behind an availability figure, as a sentence.
pub fn assumed(up: Availabilities) -> String {
    let [node, zone, region] = [up.node, up.zone, up.region].map(Share);
    format!(
        "Availability takes each node to be up {node} of the time, each zone {zone} and each \
         region {region}."
    )
}

pub(crate) fn signed(text: String) -> String {
    if text.starts_with('-') { text } else { format!("+{text}") }
}

/// `1 node`, `2 nodes`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", whole(number as f64), if number == 1 { "" } else { "s" })
}

/// `a, b and c`, or the first few and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    const MOST: usize = 7;
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > MOST {
        let more = items.split_off(MOST - 2).len();
        items.push(format!("{more} more"));
    }
    whole_list(items)
}

/// `a, b and c`, however many there are.
pub(crate) fn whole_list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    let commas = items.iter().any(|item| item.contains(", "));
    let (separator, and) = if commas { ("; ", "; and") } else { (", ", " and") };
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{}{and} {last}", rest.join(separator)),
    }
}

/// The least and the greatest.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    values.into_iter().map(|v| [v, v]).reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
}

/// `1 ms to 3 ms`, or one figure if both ends read the same.
pub fn range(ends: [f64; 2], show: fn(f64) -> String) -> String {
    let [least, greatest] = ends.map(show);
    if least == greatest { least } else { format!("{least} to {greatest}") }
}

/// The [`range`] from the least of `values` to the greatest.
pub(crate) fn span(values: impl IntoIterator<Item = f64>, show: fn(f64) -> String) -> String {
    range(extent(values).unwrap_or_default(), show)
}

/// ` (95% interval 1 ms to 3 ms)`, or nothing if both ends read the same.
pub(crate) fn interval(ends_ms: [f64; 2]) -> String {
    let [least, greatest] = ends_ms.map(time);
    if least == greatest { String::new() } else { format!(" (95% interval {least} to {greatest})") }
}

/// Replaces control characters, and others that are unsafe in a terminal or invalid in XML, with
/// spaces.
pub(crate) fn printable(text: &str) -> String {
    let unfit = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(unfit, " ")
}

/// Breaks text at spaces, and inside any word that is itself too wide.
pub(crate) fn wrap(text: &str, fits: impl Fn(&str) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for word in printable(text).split(' ').filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            let longer = format!("{line} {word}");
            if fits(&longer) {
                line = longer;
                continue;
            }
            lines.push(std::mem::take(&mut line));
        }
        for letter in word.chars() {
            line.push(letter);
            if line.len() > letter.len_utf8() && !fits(&line) {
                line.pop();
                lines.push(std::mem::replace(&mut line, letter.into()));
            }
        }
    }
    lines.push(line);
    lines
}

pub(crate) fn survives(survives: &Survives) -> String {
    let nodes = count(survives.nodes as u64, "node");
    match survives {
        Survives { region: true, .. } => format!("{nodes} or a region"),
        Survives { zone: true, .. } => format!("{nodes} or a zone"),
        Survives { nodes: 0, .. } => "nothing".to_owned(),
        _ => nodes,
    }
}

/// The places whose loss is fatal. A region is left out if one of its zones is listed.
pub(crate) fn fatal(survives: &Survives) -> impl Iterator<Item = &String> {
    let has_fatal_zone = |region: &str| {
        survives.fatal.iter().any(|zone| zone.split_once('/').is_some_and(|(its, _)| its == region))
    };
    survives.fatal.iter().filter(move |place| !has_fatal_zone(place))
}

pub(crate) fn guarantee(promise: Promise) -> String {
    let words = match promise {
        Promise::Linearizable => "linearizable",
        Promise::DurableWrites => "loses no acknowledged write",
        Promise::Nothing => "nothing",
    };
    words.to_owned()
}

pub(crate) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Linearizable => "linearizable",
        Verdict::NotLinearizable => "not linearizable",
        Verdict::Unknown => "unknown",
    }
}

/// Such as `2% failed`.
pub(crate) fn failures(share: f64, of: Measure) -> String {
    let verb = if of.is_of_operations() { "failed" } else { "did not recover" };
    format!("{} {verb}", percent(share))
}

pub(crate) fn violation(measured: &Measured) -> String {
    let why = measured.violation.as_ref().map_or(String::new(), |why| format!(" {}", why.sentence));
    format!("The history is not linearizable.{why}")
}

/// Such as `2 of 50`.
pub(crate) fn errors_of_total(latency: &Latency) -> String {
    format!("{} of {}", latency.errors, latency.total())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_three_or_four_figures() {
        assert_eq!([0.256, 9.999, 127.54, 1234.5].map(ms), ["0.26", "10.0", "127.5", "1,235"]);
        assert_eq!([63.0, 127.54, 841.2, 999.7].map(time), ["63 ms", "128 ms", "841 ms", "1 s"]);
    }

    #[test]
    fn a_share_is_never_rounded_to_none_or_all() {
        let shares = [0.0, 0.000_003, 0.0296, 0.5, 0.999_702, 1.0].map(percent);
        assert_eq!(shares, ["0%", "0.0003%", "3%", "50%", "99.97%", "100%"]);
    }

    #[test]
    fn a_figure_is_never_rounded_onto_or_across_its_limit() {
        let figures = [65.03, 64.9996, 65.0, 70.26].map(|value| against_limit(value, 65.0, 1));
        assert_eq!(figures, ["65.03", "64.9996", "65", "70.3"]);
        assert_eq!(against_limit(150.6, 150.8, 0), "150.6");
    }

    #[test]
    fn items_with_commas_stay_apart() {
        assert_eq!(list(["w=1, r=1", "w=1, r=2"]), "w=1, r=1; and w=1, r=2");
    }

    #[test]
    fn wrapping_breaks_long_words_and_drops_escapes() {
        assert_eq!(wrap("a b\x1bc defghij", |line| line.len() <= 4), ["a b", "c", "defg", "hij"]);
    }
}
