//! Interfaces, addresses and routes, set up over rtnetlink.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteMetric, RouteProtocol,
    RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use nix::net::if_::if_nametoindex;
use socket2::{Domain, Protocol, Socket, Type};

use super::header::{PREFIX_BITS, SUBNET};

const HOST_INTERFACE: &str = "eth0";
/// With ARP off, a host addresses frames to its own MAC. All hosts share one, so the switch can
/// pass frames on unchanged.
const HOST_MAC: [u8; 6] = [0x02, 0, 0, 0, 0, 1];

/// Configures the namespace in which it was opened.
pub(super) struct Netlink(Socket);

impl Netlink {
    pub(super) fn open() -> io::Result<Self> {
        let route = Protocol::from(libc::NETLINK_ROUTE);
        Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, Some(route)).map(Self)
    }

    pub(super) fn set_loopback_up(&self) -> io::Result<()> {
        self.request(RouteNetlinkMessage::SetLink(link("lo", LinkFlags::Up)))
    }

    /// Makes a veth pair with one end here, as `interface`, and the other in `host`.
    pub(super) fn add_veth(&self, interface: u32, host: &impl AsRawFd) -> io::Result<()> {
        let mut peer = link(HOST_INTERFACE, LinkFlags::Noarp);
        peer.attributes.push(LinkAttribute::Address(HOST_MAC.into()));
        peer.attributes.push(LinkAttribute::NetNsFd(host.as_raw_fd()));
        let mut near = link(&format!("host{interface}"), LinkFlags::Up | LinkFlags::Noarp);
        near.header.index = interface;
        near.attributes.push(LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ]));
        self.request(RouteNetlinkMessage::NewLink(near))
    }

    /// Gives a host its address and its only route. The calling thread must be on that host.
    pub(super) fn configure_host(&self, ip: Ipv4Addr, congestion_control: &str) -> io::Result<()> {
        self.set_loopback_up()?;
        crate::sys::disable_offload(&self.0, HOST_INTERFACE)?;
        self.request(RouteNetlinkMessage::SetLink(link(HOST_INTERFACE, LinkFlags::Up)))?;
        let interface = if_nametoindex(HOST_INTERFACE)?;

        let mut address = AddressMessage::default();
        address.header.family = AddressFamily::Inet;
        address.header.prefix_len = 32;
        address.header.index = interface;
        address.attributes.push(AddressAttribute::Local(ip.into()));
        self.request(RouteNetlinkMessage::NewAddress(address))?;

        let mut route = RouteMessage::default();
        route.header.address_family = AddressFamily::Inet;
        route.header.destination_prefix_length = PREFIX_BITS;
        route.header.table = RouteHeader::RT_TABLE_MAIN;
        route.header.protocol = RouteProtocol::Static;
        route.header.scope = RouteScope::Link;
        route.header.kind = RouteType::Unicast;
        route.attributes = vec![
            RouteAttribute::Destination(RouteAddress::Inet(SUBNET)),
            RouteAttribute::Oif(interface),
            // The sysctl accepts only algorithms that the administrator allows; a route accepts
            // any.
            RouteAttribute::Metrics(vec![RouteMetric::CcAlgo(congestion_control.into())]),
        ];
        self.request(RouteNetlinkMessage::NewRoute(route))
    }

    fn request(&self, request: RouteNetlinkMessage) -> io::Result<()> {
        let mut message = NetlinkMessage::from(request);
        message.header.flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
        message.finalize();
        let mut buffer = [0; 1024];
        message.serialize(&mut buffer);
        self.0.send(&buffer[..message.buffer_len()])?;
        let length = (&self.0).read(&mut buffer)?;
        let reply = NetlinkMessage::<RouteNetlinkMessage>::deserialize(&buffer[..length]);
        match reply.map_err(io::Error::other)?.payload {
            NetlinkPayload::Error(status) if status.code.is_none() => Ok(()),
            NetlinkPayload::Error(status) => Err(status.to_io()),
            other => Err(io::Error::other(format!("unexpected netlink reply: {other:?}"))),
        }
    }
}

/// Names an interface and turns `flags` on.
fn link(name: &str, flags: LinkFlags) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.flags = flags;
    link.header.change_mask = flags;
    link.attributes.push(LinkAttribute::IfName(name.into()));
    link
}
