//! Coalesces consecutive TCP segments that are due together, like generic receive offload (GRO).
//! Each crosses the link model separately, but the receiver's stack runs once for all of them.

use std::ops::Range;

use super::header::{ACK, ETHERNET_BYTES as IP};
use crate::sys::Segmentation;

// Offsets in a frame whose IP header has no options.
const IP_LENGTH: Range<usize> = 16..18;
const IP_PROTOCOL: usize = 23;
const IP_CHECKSUM: Range<usize> = 24..26;
const TCP: usize = 34;
const TCP_SEQUENCE: usize = 38;
const TCP_OFFSET: usize = 46;
const TCP_FLAGS: usize = 47;
const TCP_URGENT: usize = 52;
/// Everything before `TCP_URGENT` but lengths, identifier, checksums, sequence number and flags.
const SHARED: [Range<usize>; 5] = [0..16, 20..24, 26..38, 42..47, 48..50];

const PLAIN_IPV4: u8 = 0x45;
const PSH: u8 = 0x08;

/// One frame, or several joined.
pub(super) struct CoalescedFrame {
    frame: Vec<u8>,
    first_bytes: usize,
}

impl CoalescedFrame {
    pub(super) fn new(frame: Vec<u8>) -> Self {
        Self { first_bytes: frame.len(), frame }
    }

    /// Appends the payload of `next`, if it is the next in sequence and its other headers match.
    pub(super) fn join(&mut self, next: &[u8]) -> bool {
        let Some(headers) = self.headers_if_continued_by(next) else { return false };
        self.frame.extend_from_slice(&next[headers..]);
        self.frame[TCP_FLAGS] = next[TCP_FLAGS];
        let length = (self.frame.len() - IP) as u16;
        self.frame[IP_LENGTH].copy_from_slice(&length.to_be_bytes());
        self.frame[IP_CHECKSUM].fill(0);
        let checksum = checksum(&self.frame[IP..TCP]);
        self.frame[IP_CHECKSUM].copy_from_slice(&checksum.to_be_bytes());
        true
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.frame
    }

    /// The GSO metadata, if the frame holds several segments.
    pub(super) fn segmentation(&self) -> Option<Segmentation> {
        let headers =
            headers_before_data(&self.frame).filter(|_| self.frame.len() > self.first_bytes)?;
        Some(Segmentation {
            tcp_at: TCP as u16,
            payload_at: headers as u16,
            segment_bytes: (self.first_bytes - headers) as u16,
        })
    }

    fn headers_if_continued_by(&self, next: &[u8]) -> Option<usize> {
        let (frame, headers) = (&self.frame, headers_before_data(&self.frame)?);
        let payload = frame.len() - headers;
        let same = |range: Range<usize>| frame[range.clone()] == next[range];
        let continues = (headers + 1..=self.first_bytes).contains(&next.len())
            && payload.is_multiple_of(self.first_bytes - headers)
            && payload + next.len() <= usize::from(u16::MAX)
            && (frame[TCP_FLAGS], next[TCP_FLAGS] & !PSH) == (ACK, ACK)
            && sequence(next) == sequence(frame).wrapping_add(payload as u32)
            && SHARED.into_iter().all(same)
            && same(TCP_URGENT..headers);
        continues.then_some(headers)
    }
}

/// The length of the headers, if this is a TCP segment with data.
fn headers_before_data(frame: &[u8]) -> Option<usize> {
    let headers = TCP + usize::from(frame.get(TCP_OFFSET)? >> 4) * 4;
    let is_tcp = frame[IP] == PLAIN_IPV4 && i32::from(frame[IP_PROTOCOL]) == libc::IPPROTO_TCP;
    (is_tcp && (TCP + 20..frame.len()).contains(&headers)).then_some(headers)
}

fn sequence(frame: &[u8]) -> u32 {
    u32::from_be_bytes(*frame[TCP_SEQUENCE..].first_chunk().expect("it has a TCP header"))
}

/// The Internet checksum (RFC 1071).
fn checksum(header: &[u8]) -> u16 {
    let words = header.as_chunks().0.iter().map(|word| u16::from_be_bytes(*word));
    !words.fold(0, |sum: u16, word| {
        let (sum, carry) = sum.overflowing_add(word);
        sum + u16::from(carry)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(sequence: u32, payload: usize, flags: u8) -> Vec<u8> {
        let mut frame = vec![0; TCP + 20 + payload];
        (frame[IP], frame[IP_PROTOCOL], frame[TCP_OFFSET]) = (PLAIN_IPV4, 6, 5 << 4);
        frame[TCP_FLAGS] = flags;
        frame[TCP_SEQUENCE..][..4].copy_from_slice(&sequence.to_be_bytes());
        frame
    }

    #[test]
    fn only_the_next_plain_segment_of_the_same_connection_joins() {
        let mut frame = CoalescedFrame::new(segment(u32::MAX - 99, 100, ACK));
        let mut other_port = segment(0, 100, ACK);
        other_port[TCP] = 1;
        let after_a_loss = segment(100, 100, ACK);
        for unrelated in
            [other_port, after_a_loss, segment(0, 101, ACK), segment(0, 9, ACK | 1), vec![]]
        {
            assert!(!frame.join(&unrelated));
        }
        assert!(frame.segmentation().is_none());
        assert!(frame.join(&segment(0, 100, ACK)) && frame.join(&segment(100, 40, ACK)));
        assert!(!frame.join(&segment(140, 40, ACK)), "a short segment is the last");
        assert_eq!(frame.bytes()[IP_LENGTH], 280u16.to_be_bytes());
        assert_eq!(checksum(&frame.bytes()[IP..TCP]), 0);
        assert_eq!(frame.segmentation().unwrap().segment_bytes, 100);
    }
}
