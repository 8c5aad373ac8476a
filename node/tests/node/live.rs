//! Servers and connectors on loopback, with real files.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::{Duration, Instant};

use quorumbox_node::live::{self, Connector, RealDisk, Server};
use quorumbox_node::storage::FileStore;
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::wire::{self, Hello};
use quorumbox_node::*;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::timer::CoarseTimer;
use crate::toy::{self, CLIENT, Message, Toy, ToyClient};

type Node = Server<Toy, RealDisk, CoarseTimer>;

/// Two nodes' folders and reserved ports.
struct Site {
    folder: TempDir,
    ports: [TcpSocket; 2],
    origin: Instant,
}

impl Site {
    fn new() -> Self {
        let ports = [(); 2].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
            socket.set_reuseport(true).unwrap();
            socket
        });
        Self { folder: tempfile::tempdir().unwrap(), ports, origin: Instant::now() }
    }

    fn address(&self, id: u16) -> SocketAddr {
        self.ports[NodeId(id).position()].local_addr().unwrap()
    }

    fn start(&self, id: u16) -> Node {
        let mut store = FileStore::open(self.folder.path().join(id.to_string())).unwrap();
        let config = JournalConfig { checkpoint_bytes: 1 << 20, ..JournalConfig::default() };
        let host = toy::recover(id, &mut store, config).unwrap();
        let peers = [1, 2].map(|id| (NodeId(id), self.address(id))).to_vec();
        let (disk, timer) = (RealDisk::new(store).unwrap(), CoarseTimer::since(self.origin));
        Server::new(host, live::listen(self.address(id)).unwrap(), peers, disk, timer)
    }

    fn client(&self) -> Connector<ToyClient, CoarseTimer> {
        let address = self.address(1);
        let dial = Box::new(move |_| Ok((TcpSocket::new_v4()?, address)));
        Connector::new(ClientId(1), ToyClient::default(), CoarseTimer::since(self.origin), dial)
    }
}

/// Runs a node that has nothing to report until `work` is done.
async fn beside<T>(node: &mut Node, work: impl Future<Output = T>) -> T {
    tokio::select! {
        event = node.next_event() => panic!("unexpected {event:?}"),
        done = tokio::time::timeout(Duration::from_secs(60), work) => done.unwrap(),
    }
}

async fn ask(
    client: &mut Connector<ToyClient, CoarseTimer>,
    operations: impl IntoIterator<Item = Operation>,
) -> Vec<Outcome> {
    let submit = |(id, operation)| client.submit(OpId(id), Request::new("k", operation));
    let (count, mut outcomes) = ((0..).zip(operations).map(submit).count(), Vec::new());
    poll_fn(|cx| {
        client.poll_outcomes(cx, &mut outcomes);
        if outcomes.len() == count { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn tell(node: &mut Node, to: u16, message: Message) {
    let now = node.now();
    node.host_mut().receive(now, CLIENT, Message::Relay(NodeId(to).into(), Box::new(message)));
}

fn hello(sender: impl Into<Address>) -> Vec<u8> {
    let mut bytes = Vec::new();
    Hello { sender: sender.into(), incarnation: 0 }.encode(&mut bytes);
    bytes
}

#[tokio::test]
async fn acknowledged_writes_outlive_the_node_and_the_client_dials_again() {
    let site = Site::new();
    let (mut node, mut client) = (site.start(1), site.client());
    let value = |n| Value::from(vec![n; 64 << 10]);
    let written =
        beside(&mut node, ask(&mut client, (1..=150).map(value).map(Operation::Put))).await;
    assert_eq!(written, vec![Outcome::Written; 150]);
    assert!((1..150).contains(&node.disk_mut().take_sync_times().len()));

    drop(node);
    assert_eq!(ask(&mut client, [Operation::Get]).await, [Outcome::Unknown(Reason::Disconnected)]);
    let read = beside(&mut site.start(1), ask(&mut client, [Operation::Get])).await;
    assert_eq!(read, [Outcome::Read(Some(value(150)))]);
}

#[tokio::test]
async fn a_peer_that_starts_late_or_restarts_is_reached_as_soon_as_it_speaks() {
    let site = Site::new();
    let mut first = site.start(1);
    for run in [1, 2].map(Term) {
        beside(&mut first, tokio::time::sleep(Duration::from_millis(20))).await;
        let mut second = site.start(2);
        let echo = Message::Relay(NodeId(2).into(), Box::new(Message::Ping(run)));
        tell(&mut second, 1, echo);
        let (_, event) = beside(&mut first, second.next_event()).await.unwrap();
        assert_eq!(event, Event::Follows { leader: NodeId(1), term: run });
    }
}

#[tokio::test]
async fn bad_bytes_close_their_own_connection_and_no_other() {
    let site = Site::new();
    let (mut node, mut client) = (site.start(1), site.client());
    let after_hello = |bytes: &[u8]| [&hello(ClientId(2)), bytes].concat();
    let inputs = [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        hello(NodeId(9)),
        after_hello(b"\xff\xff\xff\xff"),
        after_hello(b"\0\0\0\x01\x7f"),
    ];
    let work = async {
        for input in inputs {
            let mut stream = TcpStream::connect(site.address(1)).await.unwrap();
            stream.write_all(&input).await.unwrap();
            assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
            assert_eq!(ask(&mut client, [Operation::Get]).await, [Outcome::Read(None)]);
        }
    };
    beside(&mut node, work).await;
}

#[tokio::test]
async fn a_client_that_does_not_read_loses_replies_and_holds_nobody_up() {
    const READS: u64 = 200;
    let site = Site::new();
    let (mut node, mut client) = (site.start(1), site.client());
    let get = |id| Message::Ask(OpId(id), Request::new("k", Operation::Get));
    let work = async {
        ask(&mut client, [Operation::Put(vec![0; 1 << 20].into())]).await;
        let mut slow = TcpStream::connect(site.address(1)).await.unwrap();
        let mut bytes = hello(ClientId(2));
        (0..READS).for_each(|id| wire::encode(&get(id), &mut bytes).unwrap());
        slow.write_all(&bytes).await.unwrap();
        slow.readable().await.unwrap();
        assert_eq!(ask(&mut client, [Operation::Put("v".into())]).await, [Outcome::Written]);

        let (mut frames, mut replies) = (wire::Frames::default(), 0);
        loop {
            match frames.message().unwrap() {
                None => assert_ne!(slow.read_buf(&mut frames.input).await.unwrap(), 0),
                Some(Message::Answer(OpId(READS), _)) => break replies,
                Some(_) => {
                    replies += 1;
                    if replies == 10 {
                        bytes.clear();
                        wire::encode(&get(READS), &mut bytes).unwrap();
                        slow.write_all(&bytes).await.unwrap();
                    }
                }
            }
        }
    };
    assert!(beside(&mut node, work).await < READS / 2);
}

#[tokio::test]
async fn an_idle_node_waits_and_does_not_spin() {
    let site = Site::new();
    let (mut first, mut second, mut polls) = (site.start(1), site.start(2), 0);
    let alarm = first.now() + Duration::from_millis(30);
    tell(&mut first, 1, Message::Alarm(alarm));
    let rung = poll_fn(|cx| {
        polls += 1;
        assert!(std::pin::pin!(first.next_event()).poll(cx).is_pending());
        first.host().protocol().rang.map_or(Poll::Pending, Poll::Ready)
    });
    assert!(beside(&mut second, rung).await.0 >= alarm);
    assert!(polls < 30, "{polls}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_connection_whose_packets_vanish_is_replaced() {
    const BPF_RETURN: u16 = 6;
    let site = Site::new();
    let (mut node, peer) = (site.start(1), live::listen(site.address(2)).unwrap());
    let (stuck, _) = beside(&mut node, peer.accept()).await.unwrap();
    let drop_everything = socket2::SockFilter::new(BPF_RETURN, 0, 0, 0);
    socket2::SockRef::from(&stuck).attach_filter(&[drop_everything]).unwrap();
    let sent = Instant::now();
    tell(&mut node, 2, Message::Ping(Term(1)));
    beside(&mut node, peer.accept()).await.unwrap();
    assert!(sent.elapsed() > live::PEER_STUCK_AFTER / 2);
}
