//! Ctrl-C, SIGTERM and SIGHUP: the first stops a command cleanly, and a second ends a run at once.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use quorumbox_model::exit::Exit;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::note;

/// Signals this close together are one request: `timeout` and `sudo` can deliver it twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(500);

fn stop_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM].into_iter().chain((!quorumbox_netem::ignores_sighup()).then_some(SIGHUP))
}

/// A flag that is set once the command is asked to stop.
pub(super) fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in stop_signals() {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    // With SIGXFSZ caught, a write past `ulimit -f` returns an error instead of killing the
    // process.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(stop)
}

/// On a second stop signal, a thread calls `clean_up` and exits the process.
pub(super) fn quit_when_asked_twice(clean_up: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (mut receiver, sender) = UnixStream::pair()?;
    for signal in stop_signals() {
        signal_hook::low_level::pipe::register(signal, sender.try_clone()?)?;
    }
    let watch = move || -> io::Result<()> {
        receiver.read_exact(&mut [0])?;
        note("Stopping, and saving what is finished. Interrupt again to quit at once.");
        let first = Instant::now();
        receiver.read_exact(&mut [0])?;
        while first.elapsed() < DUPLICATE_WINDOW {
            receiver.read_exact(&mut [0])?;
        }
        clean_up();
        std::process::exit(Exit::HostUnfit.status().into())
    };
    thread::Builder::new().name("signals".to_owned()).spawn(watch).map(drop)
}
