//! The path of a commit with no Raft in it: a client at the leader, followers that take 1 ms to
//! sync, and an answer once a majority has. What it takes over the ideal is the instrument's.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::task::Poll;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::Result;
use quorumbox_netem::{Fabric, HostId, LinkSpec, Network, NetworkSpec, Timer, now};

use crate::support::{A, connect, micros, percentiles, sleep_until, table};

const SYNC: Duration = Duration::from_millis(1);
const ZONES: Duration = Duration::from_millis(1);
const REGIONS: Duration = Duration::from_millis(62);
const WARM_UP: Duration = Duration::from_millis(700);
const RECORDING: Duration = Duration::from_millis(1500);
const COLUMNS: [&str; 9] = [
    "Engine",
    "RTT",
    "Clusters × size",
    "Writes/s each",
    "min (µs)",
    "p50 (µs)",
    "p99 (µs)",
    "Engine's p99 lateness (µs)",
    "Engine's CPU",
];

/// Begins with the time at which the client meant to send it.
type Message = [u8; 256];

#[derive(Clone, Copy)]
struct Setup {
    rtt: Duration,
    clusters: u32,
    size: usize,
    rate: u32,
}

pub fn alone(fabrics: &[Fabric]) -> Result<()> {
    table("Commit latency over ideal", &COLUMNS);
    for fabric in fabrics {
        for rtt in [ZONES, REGIONS] {
            for (size, rate) in [(3, 200), (7, 500)] {
                measure(fabric, Setup { rtt, clusters: 1, size, rate }, || Ok(()))?;
            }
        }
    }
    Ok(())
}

pub fn crowded(fabrics: &[Fabric]) -> Result<()> {
    table("Commit latency over ideal, while further networks come and go", &COLUMNS);
    for fabric in fabrics {
        let churn = || {
            for _ in 0..10 {
                fabric.network(NetworkSpec::uniform(8, LinkSpec::default(), 0))?;
                thread::sleep(RECORDING / 12);
            }
            Ok(())
        };
        measure(fabric, Setup { rtt: REGIONS, clusters: 50, size: 7, rate: 20 }, churn)?;
        // The kernel is busy for a while with removing this many namespaces.
        thread::sleep(Duration::from_secs(2));
    }
    Ok(())
}

fn measure(fabric: &Fabric, setup: Setup, meanwhile: impl Fn() -> Result<()>) -> Result<()> {
    let Setup { rtt, clusters, size, rate } = setup;
    let built = thread::scope(|scope| {
        let builders: Vec<_> =
            (0..clusters).map(|_| scope.spawn(|| build(fabric, setup))).collect();
        builders.into_iter().map(|it| it.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    let (networks, sockets): (Vec<_>, Vec<_>) = built.into_iter().unzip();
    let (start, gap) = (now() + Duration::from_millis(50), Duration::from_secs(1) / rate);
    let clients = sockets
        .into_iter()
        .zip(0..)
        .map(|(socket, index)| spawn(client(socket, start + gap * index / clusters, gap)));
    let clients: Vec<_> = clients.collect();
    sleep_until(start + WARM_UP);
    networks.iter().for_each(|network| drop(network.take_stats()));
    let cpu_before = engine_cpu()?;
    meanwhile()?;
    sleep_until(start + WARM_UP + RECORDING);
    let cpu = (engine_cpu()? - cpu_before).div_duration_f64(now() - start - WARM_UP) * 100.0;
    let lateness = networks.iter().map(|it| it.take_stats().lateness).reduce(|a, b| a + b).unwrap();
    let late = lateness.value_at_quantile(0.99) / 1000;
    let mut over = Vec::new();
    for client in clients {
        over.extend(client.join().unwrap()?.into_iter().map(|it| micros(it) - micros(rtt + SYNC)));
    }
    let ([min, p50, p99], engine) = (percentiles(over, [0.0, 50.0, 99.0]), fabric.engine());
    println!(
        "| {engine} | {rtt:?} | {clusters} × {size} | {rate} | {min:.0} | {p50:.0} | {p99:.0} | \
         {late} | {cpu:.0}% |"
    );
    Ok(())
}

/// Starts the nodes, which end when the returned client's socket or the network is closed.
fn build(fabric: &Fabric, Setup { rtt, size, .. }: Setup) -> Result<(Network, TcpStream)> {
    let mut spec = NetworkSpec::uniform(size + 1, LinkSpec::constant(rtt / 2), 0);
    (spec.links[0][size], spec.links[size][0]) = Default::default();
    let network = fabric.network(spec)?;
    let [client, from_client] = connect(&network, HostId(size), A)?;
    let mut peers = vec![from_client];
    for host in 1..size {
        let [near, far] = connect(&network, A, HostId(host))?;
        peers.push(near);
        spawn(follower(far));
    }
    spawn(leader(peers));
    Ok((network, client))
}

fn spawn<T: Send + 'static>(
    node: impl Future<Output = io::Result<T>> + Send + 'static,
) -> thread::JoinHandle<io::Result<T>> {
    thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(node)
    })
}

/// A node's sockets and its timer.
struct Inputs(Vec<(tokio::net::TcpStream, Vec<u8>)>, Timer);

impl Inputs {
    fn new(sockets: &[TcpStream]) -> io::Result<Self> {
        let adopt = |socket: &TcpStream| {
            socket.set_nonblocking(true)?;
            Ok((tokio::net::TcpStream::from_std(socket.try_clone()?)?, Vec::new()))
        };
        Ok(Self(sockets.iter().map(adopt).collect::<io::Result<_>>()?, Timer::new()?))
    }

    /// The next message with the index of its socket, or `None` at the deadline.
    async fn next(&mut self, deadline: Duration) -> io::Result<Option<(usize, Message)>> {
        poll_fn(|cx| {
            for (index, (socket, bytes)) in self.0.iter_mut().enumerate() {
                while bytes.len() < size_of::<Message>() && socket.poll_read_ready(cx)?.is_ready() {
                    bytes.reserve(4096);
                    match socket.try_read_buf(bytes) {
                        Ok(0) => Err(ErrorKind::UnexpectedEof)?,
                        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error)?,
                        _ => {}
                    }
                }
                if let Some(message) = bytes.first_chunk().copied() {
                    bytes.drain(..size_of::<Message>());
                    return Poll::Ready(Ok(Some((index, message))));
                }
            }
            self.1.poll_until(cx, deadline).map(|()| Ok(None))
        })
        .await
    }
}

async fn client(socket: TcpStream, start: Duration, gap: Duration) -> io::Result<Vec<Duration>> {
    let mut inputs = Inputs::new(std::slice::from_ref(&socket))?;
    let (mut next, mut latencies) = (start, Vec::new());
    while next < start + WARM_UP + RECORDING {
        if let Some((_, answer)) = inputs.next(next).await? {
            let intended =
                Duration::from_nanos_u128(u128::from_ne_bytes(*answer.first_chunk().unwrap()));
            latencies.extend((intended >= start + WARM_UP).then(|| now() - intended));
        } else {
            let mut message: Message = [0; _];
            message[..16].copy_from_slice(&next.as_nanos().to_ne_bytes());
            (&socket).write_all(&message)?;
            next += gap;
        }
    }
    Ok(latencies)
}

/// The first peer is the client. The leader's own sync ends before any follower's answer arrives.
async fn leader(peers: Vec<TcpStream>) -> io::Result<()> {
    let mut inputs = Inputs::new(&peers)?;
    let mut answers = vec![0; peers.len()];
    while let Some((from, message)) = inputs.next(Duration::MAX).await? {
        if from == 0 {
            peers[1..].iter().try_for_each(|mut follower| follower.write_all(&message))?;
        } else {
            answers[from] += 1;
            if answers.iter().filter(|count| **count >= answers[from]).count() == peers.len() / 2 {
                (&peers[0]).write_all(&message)?;
            }
        }
    }
    Ok(())
}

async fn follower(leader: TcpStream) -> io::Result<()> {
    let mut inputs = Inputs::new(std::slice::from_ref(&leader))?;
    let mut syncing = VecDeque::<(Duration, Message)>::new();
    loop {
        match inputs.next(syncing.front().map_or(Duration::MAX, |(done, _)| *done)).await? {
            Some((_, message)) => syncing.push_back((now() + SYNC, message)),
            None => (&leader).write_all(&syncing.pop_front().unwrap().1)?,
        }
    }
}

/// The CPU time of the switch and relay threads.
fn engine_cpu() -> Result<Duration> {
    let mut nanos = 0;
    for task in fs::read_dir("/proc/self/task")? {
        let task = task?.path();
        let read = |name| fs::read_to_string(task.join(name)).unwrap_or_default();
        if matches!(read("comm").trim(), "switch" | "relay") {
            nanos += read("schedstat").split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
    }
    Ok(Duration::from_nanos(nanos))
}
