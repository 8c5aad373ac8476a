//! Hosts' addresses, and the header fields that the switch reads.

use std::net::Ipv4Addr;

use crate::HostId;
use crate::conditions::PROBE_TOS;

/// Every network uses the same addresses: the switch tells them apart by interface.
pub(super) const SUBNET: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 0);
pub(super) const PREFIX_BITS: u8 = 24;

pub(super) const ETHERNET_BYTES: usize = 14;
const FRAGMENT_OFFSET: u16 = 0x1fff;
const SYN: u8 = 0x02;
pub(super) const ACK: u8 = 0x10;

pub(super) fn address(host: HostId) -> Ipv4Addr {
    Ipv4Addr::from_bits(SUBNET.to_bits() + 1 + host.0 as u32)
}

pub(super) struct Header {
    /// May be beyond the network's last host.
    pub(super) to: HostId,
    /// The size of the IP packet.
    pub(super) bytes: usize,
    pub(super) is_probe: bool,
    pub(super) tcp: Option<Tcp>,
}

pub(super) struct Tcp {
    pub(super) from_port: u16,
    pub(super) to_port: u16,
    /// SYN without ACK: the first packet of a connection.
    pub(super) is_syn: bool,
}

impl Header {
    pub(super) fn parse(frame: &[u8]) -> Option<Self> {
        let packet = frame.get(ETHERNET_BYTES..)?;
        let ip: &[u8; 20] = packet.first_chunk()?;
        let to = u32::from_be_bytes([ip[16], ip[17], ip[18], ip[19]]);
        let has_tcp_header = i32::from(ip[9]) == libc::IPPROTO_TCP
            && u16::from_be_bytes([ip[6], ip[7]]) & FRAGMENT_OFFSET == 0;
        let payload = packet.get(usize::from(ip[0] & 0x0f) * 4..)?;
        let tcp = payload.first_chunk::<20>().filter(|_| has_tcp_header).map(|tcp| Tcp {
            from_port: u16::from_be_bytes([tcp[0], tcp[1]]),
            to_port: u16::from_be_bytes([tcp[2], tcp[3]]),
            is_syn: tcp[13] & (SYN | ACK) == SYN,
        });
        let to = HostId(to.checked_sub(address(HostId(0)).to_bits())? as usize);
        Some(Self { to, bytes: packet.len(), is_probe: ip[1] == PROBE_TOS, tcp })
    }
}
