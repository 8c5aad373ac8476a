//! One `AF_PACKET` socket for every interface of a namespace. It receives through a ring shared
//! with the kernel (packet(7), `TPACKET_V2`), which takes no system call, and sends in batches.

use std::io::{self, IoSlice};
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

/// Holds the kernel's header and a 1,514-byte frame.
const SLOT_BYTES: usize = 2048;
/// A multiple of every page size in use.
const BLOCK_BYTES: usize = 64 * 1024;
/// Twice what TCP's default send buffer can release at once.
const SLOTS: usize = 8192;
const RING_BYTES: NonZeroUsize = NonZeroUsize::new(SLOTS * SLOT_BYTES).unwrap();

/// An Ethernet frame that holds an IPv4 packet, and the interface that it came from or goes to.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(crate) interface: u32,
    pub(crate) bytes: &'a [u8],
}

/// The GSO metadata of a frame that holds several TCP segments. Its TCP checksum is not checked.
#[derive(Clone, Copy)]
pub(crate) struct Segmentation {
    pub(crate) tcp_at: u16,
    pub(crate) payload_at: u16,
    pub(crate) segment_bytes: u16,
}

impl Segmentation {
    /// The `virtio_net_hdr` that goes before a frame. For an ordinary frame it is all zero.
    fn prefix(self) -> [[u8; 2]; 5] {
        const NEEDS_CSUM: u8 = 1;
        const GSO_TCPV4: u8 = 1;
        const TCP_CHECKSUM_AT: u16 = 16;
        let kind = u16::from_ne_bytes([NEEDS_CSUM, GSO_TCPV4]);
        [kind, self.payload_at, self.segment_bytes, self.tcp_at, TCP_CHECKSUM_AT]
            .map(u16::to_ne_bytes)
    }
}

pub(crate) struct PacketSocket {
    socket: Socket,
    ring: NonNull<u8>,
    next_slot: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no particular thread.
unsafe impl Send for PacketSocket {}

impl PacketSocket {
    /// Opens it in the calling thread's network namespace.
    pub(crate) fn open() -> io::Result<Self> {
        // With no protocol the socket is not yet receiving, so no option waits for an RCU grace
        // period.
        let socket = Socket::new(Domain::PACKET, Type::RAW.nonblocking(), None)?;
        set_option(&socket, libc::PACKET_VERSION, libc::tpacket_versions::TPACKET_V2 as i32)?;
        set_option(&socket, libc::PACKET_QDISC_BYPASS, 1)?;
        set_option(&socket, libc::PACKET_VNET_HDR, 1)?;
        let layout = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: (RING_BYTES.get() / BLOCK_BYTES) as u32,
            tp_frame_size: SLOT_BYTES as u32,
            tp_frame_nr: SLOTS as u32,
        };
        set_option(&socket, libc::PACKET_RX_RING, layout)?;
        let (fd, access) = (socket.as_raw_fd(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, at an address that the kernel picks, aliases nothing.
        let ring = Errno::result(unsafe {
            libc::mmap(ptr::null_mut(), RING_BYTES.get(), access, libc::MAP_SHARED, fd, 0)
        })?;
        let this =
            Self { socket, ring: NonNull::new(ring.cast()).expect("it is mapped"), next_slot: 0 };
        // SAFETY: the range is the mapping. Children have no use for it, and fork faster without.
        Errno::result(unsafe { libc::madvise(ring, RING_BYTES.get(), libc::MADV_DONTFORK) })?;
        let everywhere = address(0);
        let length = size_of_val(&everywhere) as u32;
        // SAFETY: the pointer and the length describe `everywhere`.
        Errno::result(unsafe { libc::bind(fd, (&raw const everywhere).cast(), length) })?;
        Ok(this)
    }

    /// Passes the next frame and its wall-clock arrival time to `take`; false if there is none.
    pub(crate) fn receive(&mut self, take: impl FnOnce(Frame<'_>, Duration)) -> bool {
        // SAFETY: `next_slot` is below `SLOTS`, so the whole slot is inside the mapping.
        let slot = unsafe { self.ring.add(self.next_slot * SLOT_BYTES) };
        // SAFETY: a slot begins with its aligned status word, which is only accessed atomically.
        let status = unsafe { AtomicU32::from_ptr(slot.as_ptr().cast()) };
        if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
            return false;
        }
        let source_at = size_of::<libc::tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT);
        // SAFETY: the kernel leaves the slot alone until it is handed back. It holds a header, an
        // address, and the frame, which the kernel cuts to fit, at the offset in the header.
        let (header, source, bytes) = unsafe {
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let source = slot.add(source_at).cast::<libc::sockaddr_ll>().read();
            let start = slot.add(header.tp_mac.into()).as_ptr();
            (header, source, std::slice::from_raw_parts(start, header.tp_snaplen as usize))
        };
        let stamp = Duration::new(header.tp_sec.into(), header.tp_nsec);
        take(Frame { interface: source.sll_ifindex as u32, bytes }, stamp);
        status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.next_slot = (self.next_slot + 1) % SLOTS;
        true
    }

    /// Sends frames in order until one fails, and returns how many were sent.
    pub(crate) fn send<'a>(
        &self,
        frames: impl Iterator<Item = (Frame<'a>, Option<Segmentation>)>,
    ) -> usize {
        let prepare = |(frame, joined): (Frame<'a>, Option<Segmentation>)| {
            (
                address(frame.interface),
                joined.map(Segmentation::prefix).unwrap_or_default(),
                frame.bytes,
            )
        };
        let frames: Vec<_> = frames.map(prepare).collect();
        let parts = frames
            .iter()
            .map(|(_, prefix, bytes)| [prefix.as_flattened(), bytes].map(IoSlice::new));
        let parts: Vec<_> = parts.collect();
        let headers = frames.iter().zip(&parts).map(|((to, ..), parts)| {
            // SAFETY: it is integers and raw pointers, for which zero is valid.
            let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
            header.msg_hdr.msg_namelen = size_of_val(to) as u32;
            header.msg_hdr.msg_name = ptr::from_ref(to).cast_mut().cast();
            header.msg_hdr.msg_iov = parts.as_ptr().cast_mut().cast();
            header.msg_hdr.msg_iovlen = parts.len() as _;
            header
        });
        let mut headers: Vec<_> = headers.collect();
        // SAFETY: each header points into `frames` and `parts`, which outlive the call and which
        // the kernel only reads. An `IoSlice` is laid out as an `iovec`.
        let sent = unsafe {
            libc::sendmmsg(self.as_raw_fd(), headers.as_mut_ptr(), headers.len() as u32, 0)
        };
        usize::try_from(sent).unwrap_or(0)
    }

    /// How many frames found the ring full since the last call.
    pub(crate) fn take_overflow(&self) -> io::Result<u64> {
        let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let mut length = size_of_val(&stats) as u32;
        let (fd, out) = (self.as_raw_fd(), (&raw mut stats).cast());
        // SAFETY: the pointer and the length describe `stats`.
        Errno::result(unsafe {
            libc::getsockopt(fd, libc::SOL_PACKET, libc::PACKET_STATISTICS, out, &raw mut length)
        })?;
        Ok(stats.tp_drops.into())
    }
}

impl AsRawFd for PacketSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl Drop for PacketSocket {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and no frame borrowed from it is alive.
        unsafe { libc::munmap(self.ring.as_ptr().cast(), RING_BYTES.get()) };
    }
}

/// IPv4 on one interface, or on all of them for 0.
fn address(interface: u32) -> libc::sockaddr_ll {
    libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_IP as u16).to_be(),
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    }
}

fn set_option<T>(socket: &Socket, name: i32, value: T) -> nix::Result<()> {
    let (fd, pointer) = (socket.as_raw_fd(), (&raw const value).cast());
    // SAFETY: the pointer and the length describe `value`, which the kernel only reads.
    let result =
        unsafe { libc::setsockopt(fd, libc::SOL_PACKET, name, pointer, size_of::<T>() as u32) };
    Errno::result(result).map(drop)
}
