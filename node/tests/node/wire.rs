//! Frames, whole, in pieces and broken.

use proptest::prelude::*;
use quorumbox_node::leaderless::Object;
use quorumbox_node::wire::{self, Frames, Hello, MAX_FRAME_BYTES, WireError};
use quorumbox_node::{Term, raft};

use crate::toy::{CLIENT, Message, put};

fn frames(bytes: &[u8]) -> Frames {
    let mut frames = Frames::default();
    frames.input.extend_from_slice(bytes);
    frames
}

#[test]
fn an_oversized_frame_is_refused_by_both_ends() {
    let prefix = (MAX_FRAME_BYTES as u32 + 1).to_be_bytes();
    assert!(matches!(frames(&prefix).message::<Message>(), Err(WireError::Oversized)));
    let mut output = vec![7];
    let result = wire::encode(&put(1, "k", vec![0; MAX_FRAME_BYTES]), &mut output);
    assert!(matches!(result, Err(WireError::Oversized)) && output == [7]);
}

#[test]
fn a_hello_is_checked() {
    let (hello, mut bytes) = (Hello { sender: CLIENT, incarnation: 9 }, Vec::new());
    hello.encode(&mut bytes);
    assert_eq!(bytes, b"\0\0\0\x0cquorumbx\x01\x01\x01\x09");
    assert_eq!(frames(&bytes).hello().unwrap(), Some(hello));
    assert!(matches!(frames(b"\0\0\0\x09quorumbx\x02").hello(), Err(WireError::Version(2))));
    assert!(matches!(frames(b"\0\0\0\x02hi").hello(), Err(WireError::BadMagic)));
}

#[test]
fn a_frame_holds_exactly_one_message() {
    assert!(matches!(frames(b"\0\0\0\x02ab").message::<u8>(), Err(WireError::Trailing(1))));
    assert!(matches!(frames(b"\0\0\0\0").message::<u8>(), Err(WireError::Malformed(_))));
}

#[test]
fn a_term_with_no_room_to_grow_is_malformed() {
    let passes = |term| {
        let mut bytes = Vec::new();
        wire::encode(&raft::Message::StaleTerm { term: Term(term) }, &mut bytes).unwrap();
        frames(&bytes).message::<raft::Message>().is_ok()
    };
    assert_eq!([(1 << 62) - 1, 1 << 62, u64::MAX].map(passes), [true, false, false]);
}

#[test]
fn siblings_that_contradict_their_history_are_malformed() {
    // One writer's tombstones by their counters, and its runs by their first and last.
    let passes = |counters: &[u8], runs: &[[u8; 2]]| {
        let current: Vec<_> = counters.iter().map(|&counter| [1, counter, 0, 1, 0]).collect();
        let seen: Vec<_> = runs.iter().map(|&[first, last]| [1, first, last]).collect();
        let concurrent = postcard::to_stdvec(&(2u8, current, seen)).unwrap();
        postcard::from_bytes::<Object>(&concurrent).is_ok()
    };
    assert!(passes(&[2, 5], &[[1, 2], [4, 5]]));
    assert!(!passes(&[3], &[[1, 2]]) && !passes(&[2, 2], &[[1, 2]]));
    assert!(!passes(&[], &[[1, 2], [3, 4]]) && !passes(&[], &[[2, 1]]));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn messages_survive_any_split(values: Vec<Vec<u8>>, piece in 1..300usize) {
        let sent: Vec<Message> = values.into_iter().map(|value| put(1, "k", value)).collect();
        let mut bytes = Vec::new();
        sent.iter().for_each(|message| wire::encode(message, &mut bytes).unwrap());
        let (mut frames, mut received) = (Frames::default(), Vec::<Message>::new());
        for piece in bytes.chunks(piece) {
            frames.input.extend_from_slice(piece);
            received.extend(std::iter::from_fn(|| frames.message().unwrap()));
        }
        prop_assert_eq!(received, sent);
    }

    #[test]
    fn any_whole_frame_is_a_message_or_an_error(body in prop::collection::vec(0..6u8, 0..12)) {
        let bytes = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        prop_assert!(!matches!(frames(&bytes).message::<Message>(), Ok(None)));
        prop_assert!(frames(&bytes).hello().is_err());
    }
}
