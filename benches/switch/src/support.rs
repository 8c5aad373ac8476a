//! Connections, percentiles and tables.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::{HostId, Network, now};
use socket2::{Domain, Socket, Type};

pub const A: HostId = HostId(0);
pub const B: HostId = HostId(1);

/// The dialler's end and the server's.
pub fn connect(network: &Network, from: HostId, to: HostId) -> Result<[TcpStream; 2]> {
    connect_at(network, (from, network.dial_address(from, to)), (to, network.listen_address(to)))
}

pub fn connect_at(
    network: &Network,
    (from, dial): (HostId, SocketAddr),
    (to, listen): (HostId, SocketAddr),
) -> Result<[TcpStream; 2]> {
    let listener = network.enter(to, || Socket::new(Domain::IPV4, Type::STREAM, None))??;
    listener.set_reuse_address(true)?;
    listener.set_reuse_port(true)?;
    listener.bind(&listen.into())?;
    listener.listen(1)?;
    let dialler = network.enter(from, || TcpStream::connect(dial))??;
    let ends = [dialler, listener.accept()?.0.into()];
    ends.iter().try_for_each(|end| end.set_nodelay(true))?;
    Ok(ends)
}

/// Gives each of the `items` a thread.
pub fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let running: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn sleep_until(deadline: Duration) {
    std::thread::sleep(deadline.saturating_sub(now()));
}

pub fn percentiles<const N: usize>(mut samples: Vec<f64>, ranks: [f64; N]) -> [f64; N] {
    samples.sort_by(f64::total_cmp);
    ranks.map(|rank| samples[((samples.len() - 1) as f64 * rank / 100.0) as usize])
}

pub fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
