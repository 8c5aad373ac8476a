//! Both ends of the control socket. A visit is one query and one reply, each in JSON and each ended
//! by the end of the stream.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use quorumbox_engine::experiment::{ControlRequest, ControlResponse};
use quorumbox_model::exit::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::home::{self, Home, Name};
use super::messages::{Layout, Query, Reply};

/// Further visitors wait in the socket's backlog.
const MAX_VISITORS: usize = 256;
const MAX_QUERY_BYTES: u64 = 16 << 20;
/// An error such as a lack of descriptors lasts, and must not spin the cluster's thread.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const QUERY_PATIENCE: Duration = Duration::from_secs(10);

pub(super) type Visit = (Query, oneshot::Sender<Reply>);

/// Serves visitors for as long as the present runtime lasts.
pub(super) fn open(home: &Home) -> io::Result<mpsc::Receiver<Visit>> {
    home.listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(home.listener.try_clone()?)?;
    let (visits, received) = mpsc::channel(MAX_VISITORS);
    let seats = Arc::new(Semaphore::new(MAX_VISITORS));
    tokio::spawn(async move {
        while let Ok(seat) = seats.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let visits = visits.clone();
            // A visit that goes wrong is the visitor's to report.
            tokio::spawn(async move { drop((serve(stream, visits).await, seat)) });
        }
    });
    Ok(received)
}

async fn serve(mut stream: UnixStream, visits: mpsc::Sender<Visit>) -> Result<()> {
    ensure!(stream.peer_cred()?.uid() == geteuid().as_raw(), "another user's process");
    let (mut query, mut limited) = (Vec::new(), (&mut stream).take(MAX_QUERY_BYTES));
    tokio::time::timeout(QUERY_PATIENCE, limited.read_to_end(&mut query)).await??;
    let (reply, replied) = oneshot::channel();
    visits.send((serde_json::from_slice(&query)?, reply)).await.ok().context("it has stopped")?;
    Ok(stream.write_all(&serde_json::to_vec(&replied.await?)?).await?)
}

/// A kept cluster, as another process sees it.
pub struct Remote {
    pub name: Name,
    pub folder: PathBuf,
}

impl Remote {
    pub fn find(name: Option<&Name>) -> Result<Self, Error> {
        home::find(name).map(|(name, folder)| Self { name, folder })
    }

    pub fn layout(&self) -> Result<Layout> {
        match self.ask(&Query::Layout)? {
            Reply::Layout(layout) => Ok(*layout),
            Reply::ControlResponse(_) => unreachable!("a reply matches its query"),
        }
    }

    /// A refusal comes back as bad input.
    pub fn request(&self, wish: ControlRequest) -> Result<ControlResponse, Error> {
        match self.ask(&Query::ControlRequest(Box::new(wish)))? {
            Reply::ControlResponse(ControlResponse::Refused(why)) => {
                Err(Error::bad_input(anyhow!(why)))
            }
            Reply::ControlResponse(granted) => Ok(granted),
            Reply::Layout(_) => unreachable!("a reply matches its query"),
        }
    }

    /// Returns once its processes and its folder are gone.
    pub fn down(self) -> Result<()> {
        let folder = File::open(&self.folder)?;
        self.visit(&Query::Down)?;
        Ok(folder.lock_shared()?)
    }

    fn ask(&self, query: &Query) -> Result<Reply> {
        let reply = self.visit(query)?;
        ensure!(!reply.is_empty(), "the cluster {} stopped before it answered", self.name);
        serde_json::from_slice(&reply).context("another version of quorumbox started that cluster")
    }

    fn visit(&self, query: &Query) -> Result<Vec<u8>> {
        let visit = || -> io::Result<_> {
            let mut stream =
                home::at_socket(&self.folder, std::os::unix::net::UnixStream::connect)?;
            stream.write_all(&serde_json::to_vec(query)?)?;
            stream.shutdown(Shutdown::Write)?;
            let mut reply = Vec::new();
            stream.read_to_end(&mut reply).map(|_| reply)
        };
        visit().with_context(|| format!("cannot reach the cluster {}", self.name))
    }
}
