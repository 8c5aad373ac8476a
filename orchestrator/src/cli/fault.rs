//! `quorumbox fault` and `heal`: inject and heal faults in a running cluster, in a profile's
//! syntax.

use anyhow::anyhow;
use quorumbox_engine::experiment::{ControlRequest, ControlResponse};
use quorumbox_model::cell::Action;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::settings::Span;

use super::finish;
use super::up::ClusterArgs;
use crate::profile;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorumbox fault kill leader --for 5s
  quorumbox fault stop n2
  quorumbox fault isolate west
  quorumbox fault cut n1 n3
  quorumbox fault partition n1,n2 n3
  quorumbox fault link '{between: [east, west], rtt: 200ms, loss: 1%}'
  quorumbox fault '{disk: {nodes: leader, fsync: 2s}, for: 10s}'")]
pub(super) struct Args {
    /// An action and its targets, or one entry of a profile's `faults`
    #[arg(required = true, value_name = "FAULT")]
    words: Vec<String>,
    /// Heal it after this long [default: when told to]
    #[arg(long = "for", value_name = "TIME")]
    lasting: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub(super) struct HealArgs {
    /// The fault's number, as `fault` and `status` give it [default: every fault]
    number: Option<u64>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) fn run(args: Args) -> Result<Exit, Error> {
    let remote = args.cluster.find()?;
    let yaml = entry(&args.words, args.lasting.as_deref());
    let layout = remote.layout()?;
    let fault =
        profile::parse_fault(&yaml, &layout.cell, &*layout.system).map_err(Error::bad_input)?;
    if !fault.at.is_zero() {
        return Err(Error::bad_input(anyhow!("a fault here starts at once; remove `at`")));
    }
    if let (Action::PowerLoss(_), Some(why)) = (&fault.action, layout.power_loss_refusal) {
        return Err(anyhow!(why).into());
    }
    let request = ControlRequest::Inject { action: fault.action, lasting: fault.lasting };
    let ControlResponse::Injected { number, what } = remote.request(request)? else {
        unreachable!("the response to Inject is Injected")
    };
    finish(match (number, fault.lasting) {
        (None, _) => format!("Asked to {what}.\n"),
        (Some(number), None) => format!("Fault {number}: {what}, until `quorumbox heal`.\n"),
        (Some(number), Some(time)) => format!("Fault {number}: {what}, for {}.\n", Span(time)),
    })
}

pub(super) fn heal(args: HealArgs) -> Result<Exit, Error> {
    let ControlResponse::Healed(faults) =
        args.cluster.find()?.request(ControlRequest::Heal(args.number))?
    else {
        unreachable!("the response to Heal is Healed")
    };
    if faults.is_empty() {
        return finish("No fault is in force.\n");
    }
    finish(faults.iter().map(|what| format!("Healed: {what}.\n")).collect::<String>())
}

/// Turns command-line words into an entry of `faults`. Comma-separated targets form a group.
pub fn entry(words: &[String], lasting: Option<&str>) -> String {
    let group = |word: &String| match word.contains(',') && !word.starts_with(['{', '[']) {
        true => format!("[{word}]"),
        false => word.clone(),
    };
    let written = words.join(" ");
    let keys = match words {
        [first, ..] if first.contains([':', '{']) => {
            let inside = written.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            inside.unwrap_or(&written).to_owned()
        }
        [add, node, within, place] if add == "add" && within == "in" => {
            format!("add: {{node: {node}, in: {place}}}")
        }
        [replace, old, new] if replace == "replace" => {
            format!("replace: {{old: {old}, new: {new}}}")
        }
        [action, target] => format!("{action}: {}", group(target)),
        [action, targets @ ..] => {
            format!("{action}: [{}]", targets.iter().map(group).collect::<Vec<_>>().join(", "))
        }
        [] => unreachable!("a fault is required"),
    };
    format!("{{{keys}{}}}", lasting.map_or(String::new(), |time| format!(", for: {time}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_become_an_entry_of_faults() {
        for (words, expected) in [
            (&["kill", "leader"][..], "{kill: leader, for: 2s}"),
            (&["kill:", "n1"], "{kill: n1, for: 2s}"),
            (&["{pause: n1}"], "{pause: n1, for: 2s}"),
            (&["partition", "n1,n2", "n3"], "{partition: [[n1,n2], n3], for: 2s}"),
            (&["add", "n4", "in", "west"], "{add: {node: n4, in: west}, for: 2s}"),
            (&["replace", "n2", "n4"], "{replace: {old: n2, new: n4}, for: 2s}"),
            (&["cut", "{from: n1, to: n2}"], "{cut: {from: n1, to: n2}, for: 2s}"),
        ] {
            let words: Vec<_> = words.iter().map(ToString::to_string).collect();
            assert_eq!(super::entry(&words, Some("2s")), expected);
        }
    }
}
