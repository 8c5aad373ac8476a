//! The profile of a seed: several sites, few or many writes, loss, and faults that overlap.

use quorumbox_netem::{Rng, rng};
use rand::RngExt;

pub(super) const DEADLINE_MS: f64 = 2000.0;
/// The start of the name of a fault that can do no harm.
pub(super) const HARMLESS: &str = "wrong clock";

const REGIONS: [&str; 4] = ["a", "b", "c", "d"];

struct Dice(Rng);

impl Dice {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(..choices.len())]
    }

    fn chance(&mut self, of: f64) -> bool {
        self.0.random_bool(of)
    }
}

pub(super) fn profile(seed: u64) -> String {
    let dice = &mut Dice(rng(seed, "profile"));
    let system = dice.one_of(&["raft", "raft", "raft", "raft", "leaderless", "[raft, leaderless]"]);
    let has_leader = system == "raft";
    let (rate, reads) = (dice.one_of(&[3, 10, 30, 100, 100, 250]), dice.one_of(&[0, 0, 50, 95]));
    let (seconds, arrivals) = (dice.one_of(&[3, 6, 9]), dice.one_of(&["even", "even", "poisson"]));
    let value_size = dice.one_of(&[64, 64, 64, 64, 64, 4000]);
    let mut lines = vec![
        format!("seed: {seed}\nregions: [a, b, c, d]\nsystem: {system}"),
        format!("sizes: {}", dice.one_of(&["[3]", "[3]", "[3]", "[5]", "[3, 4]", "[2, 3, 5]"])),
        network(dice),
        clients(dice),
        format!("client: {{deadline: {DEADLINE_MS}ms, retry: {}}}", dice.chance(0.85)),
        format!(
            "workload: {{rate: {rate}, reads: {reads}%, duration: {seconds}s, warmup: 1s, \
             arrivals: {arrivals}, value_size: {value_size}, keys: 30}}"
        ),
    ];
    if !has_leader {
        let [w, r] = [(); 2].map(|()| dice.one_of(&["ONE", "QUORUM", "QUORUM", "ALL"]));
        lines.push(format!("leaderless: {{w: {w}, r: {r}}}"));
    }
    if dice.chance(0.6) {
        let faults =
            (0..dice.one_of(&[1, 1, 2, 2, 3, 6])).map(|_| fault(dice, has_leader, seconds));
        lines.push(format!("faults:\n{}", faults.collect::<Vec<_>>().join("\n")));
    } else if dice.chance(0.4) {
        lines.push("sweep: {network.other.loss: [0%, 0.3%, 3%]}".to_owned());
    } else if has_leader && dice.chance(0.7) {
        lines.push(failover(dice));
    }
    if dice.chance(0.3) {
        let limit = dice.one_of(&[30, 300, 1000]);
        lines.push(format!("expect: {{longest_outage: {limit}ms, errors: 1%}}"));
    }
    lines.join("\n")
}

fn network(dice: &mut Dice) -> String {
    let loss = dice.one_of(&["0%", "0%", "0%", "0.1%", "1%"]);
    let (rtt, far) = (dice.one_of(&[2, 20, 60]), dice.one_of(&[5, 40, 120]));
    let jitter = dice.one_of(&["0", "0", "0.3ms"]);
    let bandwidth = dice.one_of(&["", "", "", "", "", ", bandwidth: 1Mbit/s"]);
    let (from, to) = dice.one_of(&[("a", "b"), ("a", "c"), ("b", "c"), ("a", "d")]);
    format!(
        "network:\n  other: {{rtt: {rtt}ms, loss: {loss}, jitter: {jitter}{bandwidth}}}\n  \
         links: [{{between: [{from}, {to}], rtt: {far}ms}}]"
    )
}

fn clients(dice: &mut Dice) -> String {
    let shares: &[u32] = dice.one_of(&[&[100][..], &[70, 30], &[49, 49, 2], &[25, 25, 25, 25]]);
    let first = dice.one_of(&[0, 0, 1, 2]);
    let site = |(position, share): (usize, &u32)| {
        let reads = if position == 1 && dice.chance(0.3) { ", reads: 100%" } else { "" };
        let talks_to = dice.one_of(&["leader", "leader", "leader", "nearest", "n1", "n2"]);
        let region = REGIONS[(first + position) % REGIONS.len()];
        format!("  {region}: {{share: {share}%, talks_to: {talks_to}{reads}}}")
    };
    format!("clients:\n{}", shares.iter().enumerate().map(site).collect::<Vec<_>>().join("\n"))
}

fn fault(dice: &mut Dice, has_leader: bool, seconds: u32) -> String {
    let node = dice.one_of(if has_leader {
        &["leader", "leader", "follower"]
    } else {
        &["n1", "n2", "n1"]
    });
    let (region, at_ms) = (dice.one_of(&["a", "b"]), dice.0.random_range(0..seconds * 8) * 100);
    let action = match dice.0.random_range(0..12) {
        0 => format!("kill: {node}"),
        1 => format!("{}: {node}", if at_ms % 200 == 0 { "stop" } else { "power_loss" }),
        2 => format!("pause: {node}"),
        3 => format!("isolate: {}", dice.one_of(&[node, region])),
        4 => format!("kill: {region}"),
        5 => format!("messages: {{nodes: {node}, drop: {}%}}", dice.one_of(&[2, 20, 60])),
        6 => format!("link: {{between: [a, b], rtt: {}ms}}", dice.one_of(&[1, 25, 200])),
        7 => "link: {between: [a, b], loss: 5%}".to_owned(),
        8 => format!("disk: {{nodes: [n1, n2], fsync: {}}}", dice.one_of(&["30ms", "stalled"])),
        9 if has_leader => "clock: {nodes: n2, offset: 1ms}".to_owned(),
        10 if has_leader => return format!("  - {{at: {at_ms}ms, transfer: follower}}"),
        _ => "cut: [n1, n2]".to_owned(),
    };
    let lasting = dice.one_of(&[", for: 300ms", ", for: 1500ms", ", for: 1500ms", ", for: 4s", ""]);
    format!("  - {{at: {at_ms}ms{lasting}, {action}}}")
}

fn failover(dice: &mut Dice) -> String {
    format!(
        "failover: {{trials: {}, fault: {}, target: {}, give_up_after: {}}}",
        dice.one_of(&[4, 24]),
        dice.one_of(&["kill", "kill", "silent-death", "isolate"]),
        dice.one_of(&["leader", "leader", "leader-region"]),
        dice.one_of(&["400ms", "900ms", "3s"])
    )
}
