//! The main loop of a node process, as `quorumbox node` runs it.

use std::future::poll_fn;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use quorumbox_node::live::{Server, Timer as _, listen};
use quorumbox_node::storage::{FileStore, JournalConfig};
use quorumbox_node::{Event, Protocol, Role, Time};
use tokio::signal::unix::{SignalKind, signal};

use super::channel::{Channel, FromNode, Launch, ToNode};
use super::disk::NodeDisk;
use crate::builtin::Shutdown;
use crate::experiment::START;

/// Serves from the data in `folder` until the orchestrator goes away, or SIGTERM comes.
pub fn serve<P: Protocol>(folder: &Path) -> Result<()> {
    super::processes::set_process_name();
    // A running node exits when its channel closes, but a paused one needs this signal.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    runtime.block_on(async {
        let stdin = std::io::stdin().as_fd().try_clone_to_owned()?;
        let not_launched = "a node is started by `quorumbox run` or `quorumbox up`, not by hand";
        let mut channel = Channel::new(stdin.into()).context(not_launched)?;
        let Some(ToNode::Launch(launch)) = poll_fn(|cx| channel.poll_next(cx)).await else {
            bail!(not_launched)
        };
        run::<P>(*launch, folder, channel).await
    })
}

async fn run<P: Protocol>(
    launch: Launch,
    folder: &Path,
    mut channel: Channel<FromNode, ToNode>,
) -> Result<()> {
    let protocol = postcard::from_bytes(&launch.protocol_config)?;
    let Launch { config, conditions, clock, spin, handover_limit, listen: address, peers, .. } =
        launch;
    let mut store = FileStore::open(folder)?;
    let mut host = config.boot::<P>(protocol, &mut store, JournalConfig::default(), clock.now())?;
    let mut disk = NodeDisk::new(&config, store, clock.timer(spin)?)?;
    config.set_conditions(&conditions, &mut host, clock.now());
    disk.set(&conditions.sync);
    let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
    let mut server = Server::new(host, listener, peers, disk, clock.timer(Duration::ZERO)?);
    let mut sigterm = signal(SignalKind::terminate())?;
    let (mut shutdown, mut timer) = (None::<Shutdown>, clock.timer(Duration::ZERO)?);
    while !shutdown.is_some_and(|shutdown| shutdown.is_over(server.host(), clock.now())) {
        let message = tokio::select! {
            biased;
            () = poll_fn(|cx| match shutdown {
                None => sigterm.poll_recv(cx).map(drop),
                Some(Shutdown { deadline }) => timer.poll_until(cx, deadline),
            }) => {
                shutdown.get_or_insert_with(|| Shutdown::begin(server.host_mut(), clock.now(), handover_limit));
                continue;
            }
            event = server.next_event() => {
                let (at, event) = event?;
                if let Event::Role { role, term } = event {
                    tracing::info!("{}", role_line(at, &config.id.to_string(), role, term.0));
                }
                channel.send(&FromNode::Event(at, event));
                continue;
            }
            message = poll_fn(|cx| channel.poll_next(cx)) => message,
        };
        match message {
            None => return Ok(()),
            Some(ToNode::Launch(_)) => unreachable!("a node is launched once"),
            Some(ToNode::Command(command)) => server.host_mut().command(clock.now(), command),
            Some(ToNode::SetConditions(conditions)) => {
                config.set_conditions(&conditions, server.host_mut(), clock.now());
                server.disk_mut().set(&conditions.sync);
            }
            Some(ToNode::AskStatus) => {
                channel.send(&FromNode::Status(Box::new(server.host().protocol().status())))
            }
            Some(ToNode::StartTimingDisk) => drop(server.disk_mut().take_times()),
            Some(ToNode::AskDiskTimes) => {
                channel.send(&FromNode::DiskTimes(server.disk_mut().take_times()))
            }
        }
    }
    Ok(())
}

/// The line in a node's log for a change of role.
pub fn role_line(at: Time, node: &str, role: Role, term: u64) -> String {
    format!("{:.6} s: {node} is {role:?} in term {term}", (at - START).as_secs_f64()).to_lowercase()
}
