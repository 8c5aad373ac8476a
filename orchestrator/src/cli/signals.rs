//! Ctrl-C, SIGTERM and hang-ups: the first asks a command to stop in good order, and a second ends
//! a run at once.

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
const ECHO: Duration = Duration::from_millis(500);

fn requests_to_stop() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM].into_iter().chain((!quorumbox_netem::ignores_sighup()).then_some(SIGHUP))
}

/// A flag that is set once the command is asked to stop.
pub(super) fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in requests_to_stop() {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    // Once it is caught, a write past `ulimit -f` fails as one to a full disk does.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(stop)
}

/// At a second request to stop, a thread calls `clear_up` and ends the process, whatever else it
/// is doing.
pub(super) fn quit_when_asked_twice(clear_up: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (mut heard, bell) = UnixStream::pair()?;
    for signal in requests_to_stop() {
        signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
    }
    let watch = move || -> io::Result<()> {
        heard.read_exact(&mut [0])?;
        note("Stopping, and saving what is finished. Interrupt again to quit at once.");
        let first = Instant::now();
        heard.read_exact(&mut [0])?;
        while first.elapsed() < ECHO {
            heard.read_exact(&mut [0])?;
        }
        clear_up();
        std::process::exit(Exit::HostUnfit.status().into())
    };
    thread::Builder::new().name("signals".to_owned()).spawn(watch).map(drop)
}
