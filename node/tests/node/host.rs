//! Group commit, clocks and shaping.

use std::time::Duration;

use proptest::prelude::*;
use quorumbox_node::host::{Clock, Delivery, Host, Output, Shaper};
use quorumbox_node::storage::{JournalConfig, Lane, MemoryStore};
use quorumbox_node::*;

use crate::toy::{self, CLIENT, Message, Toy, put, turn};

fn host() -> Host<Toy> {
    toy::recover(1, &mut MemoryStore::new(), JournalConfig::default()).unwrap()
}

fn get(id: u64) -> Message {
    Message::Ask(OpId(id), Request::new("k", Operation::Get))
}

/// Gives requests these deliveries in order, as (copies, delay, reply delay).
struct Script(std::vec::IntoIter<(u8, u64, u64)>);

impl Shaper for Script {
    fn delivery(&mut self, traffic: Traffic) -> Delivery {
        if traffic == Traffic::Other {
            return Delivery::NORMAL;
        }
        let (copies, delay, reply) = self.0.next().unwrap();
        Delivery {
            copies,
            delay: Duration::from_nanos(delay),
            reply_delay: Duration::from_nanos(reply),
        }
    }
}

fn shaped(deliveries: Vec<(u8, u64, u64)>) -> Host<Toy> {
    let mut host = host();
    host.set_shaper(Some(Box::new(Script(deliveries.into_iter()))));
    host
}

#[test]
fn writes_that_arrive_during_a_sync_share_the_next_and_are_answered_after_it() {
    let (mut host, now) = (host(), Time::ZERO);
    let mut step = |messages: Vec<Message>, synced: bool| {
        messages.into_iter().for_each(|message| host.receive(now, CLIENT, message));
        if synced {
            host.disk_done(now, Lane::Log);
        }
        let (answered, jobs) = turn(&mut host, now);
        (answered, jobs.len(), host.protocol().durable.0)
    };
    assert_eq!(step(vec![put(1, "k", "a")], false), (vec![], 1, 0));
    assert_eq!(step(vec![put(2, "k", "b"), get(3), put(4, "k", "c")], false), (vec![3], 0, 0));
    assert_eq!(step(vec![], true), (vec![1], 1, 1));
    assert_eq!(step(vec![], true), (vec![2, 4], 0, 3));
}

#[test]
fn a_message_to_self_arrives_within_the_turn() {
    let mut host = host();
    let ping = Message::Relay(NodeId(1).into(), Box::new(Message::Ping(Term(7))));
    host.receive(Time::ZERO, CLIENT, ping);
    host.advance(Time::ZERO);
    let outputs: Vec<_> = host.outputs().collect();
    assert!(matches!(outputs[..], [Output::Event(Event::Follows { leader: NodeId(1), .. })]));
}

#[test]
fn shaped_messages_are_lost_repeated_and_overtaken() {
    let mut host = shaped(vec![(1, 50, 50), (0, 0, 0), (2, 10, 5)]);
    (1..=3).for_each(|id| host.receive(Time::ZERO, CLIENT, get(id)));
    let mut trace = Vec::new();
    while host.deadline() != Time::NEVER {
        let now = host.deadline();
        trace.push((now.0, turn(&mut host, now).0));
    }
    assert_eq!(trace, [(10, vec![]), (15, vec![3, 3]), (50, vec![]), (100, vec![1])]);
}

#[test]
fn a_reply_delay_counts_from_the_sync() {
    let mut host = shaped(vec![(1, 0, 5)]);
    host.receive(Time::ZERO, CLIENT, put(1, "k", "v"));
    turn(&mut host, Time::ZERO);
    host.disk_done(Time(100), Lane::Log);
    assert_eq!(turn(&mut host, Time(100)).0, []);
    assert_eq!(host.deadline(), Time(105));
    assert_eq!(turn(&mut host, Time(105)).0, [1]);
}

#[test]
fn a_rate_moves_both_clocks_and_an_offset_only_the_wall() {
    let mut host = host();
    host.receive(Time::ZERO, CLIENT, Message::Alarm(Time(3000)));
    host.set_clock(Time(1000), Clock { offset_nanos: -500, rate: 2.0 });
    turn(&mut host, Time(1999));
    assert_eq!(host.protocol().rang, None);
    turn(&mut host, Time(2000));
    assert_eq!(host.protocol().rang, Some((Time(3000), Time(2500))));
}

#[test]
fn a_clock_that_is_put_right_tells_the_true_time_again() {
    let mut host = host();
    host.receive(Time::ZERO, CLIENT, Message::Alarm(Time(5000)));
    host.set_clock(Time(1000), Clock { offset_nanos: 0, rate: 2.0 });
    host.set_clock(Time(2000), Clock::default());
    turn(&mut host, Time(4000));
    assert_eq!(host.protocol().rang, Some((Time(5000), Time(4000))));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_turn_at_the_deadline_is_never_early(rate in 0.01..100.0, bits in 0..55u32, alarm: u64) {
        let (mut host, alarm) = (host(), Time((alarm >> (63 - bits)) + 7u64));
        host.set_clock(Time(7), Clock { offset_nanos: 0, rate });
        host.receive(Time(7), CLIENT, Message::Alarm(alarm));
        let deadline = host.deadline();
        host.advance(deadline);
        let late = host.protocol().rang.expect("the alarm rang").0 - alarm;
        prop_assert!(late < Duration::from_micros(1));
    }
}
